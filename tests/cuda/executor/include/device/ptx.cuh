// Takes the place of the plugin's PTX wrappers, and calls their host models.
#pragma once

#include <cuda_runtime.h>

#include <cstring>
#include <tensoryard/sdk/portable.hpp>

#define TY_DEVICE inline
#define TY_KEEP_LOOP
// Unrolling would only lengthen the build.
#undef TY_UNROLLED
#define TY_UNROLLED

namespace tensoryard::cuda::ptx {

inline bool has_bf16() { return executor::running.architecture >= 80; }

inline void require_bf16() {
  executor::require(has_bf16(), "an instruction for bf16 ran on a device older than sm_80");
}

template <class T>
T& shared() {
  static const char key = 0;
  return *static_cast<T*>(executor::shared_memory(&key, sizeof(T)));
}

using executor::await_turn;
using executor::requested_shared;
using executor::model::narrow_f16;
using executor::model::permute;
using executor::model::reciprocal;
using executor::model::widen_f16;

inline std::uint32_t narrow_bf16(float first, float second) {
  require_bf16();
  return executor::model::narrow_bf16(first, second);
}

inline std::uint32_t fma_bf16(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  require_bf16();
  return executor::model::fma_bf16(a, b, c);
}

template <class T = Bfloat16>
void mma(std::array<float, 4>& sums, const std::array<std::uint32_t, 4>& a,
         const std::array<std::uint32_t, 2>& b) {
  require_bf16();
  const executor::Warp& lanes = executor::meet_warp({a[0], a[1], a[2], a[3], b[0], b[1]});
  sums = executor::model::mma<T>(lanes, executor::running.lane, sums);
}

template <int Half>
std::uint32_t twice(std::uint32_t word) {
  return ((word >> (16 * Half)) & 0xffffU) * 0x00010001U;
}

template <int Bytes>
auto load_once(const void* from) {
  executor::require(reinterpret_cast<std::uintptr_t>(from) % Bytes == 0, "a misaligned load");
  std::array<std::uint32_t, (Bytes + 3) / 4> words{};
  std::memcpy(words.data(), from, Bytes);
  return words;
}

/// The target is NaN until the copy is waited for.
inline void start_copy(void* target, const void* source) {
  require_bf16();
  std::memset(target, 0xff, 16);
  executor::unfinished().emplace_back([=] { sdk::store(target, load_once<16>(source)); });
}

/// An empty function marks the end of a batch.
template <int Left>
void await_copies() {
  auto& copies = executor::unfinished();
  copies.emplace_back();
  for (auto batches = std::ranges::count(copies, false, &std::function<void()>::operator bool);
       batches > Left; copies.pop_front()) {
    if (copies.front()) {
      copies.front()();
    } else {
      --batches;
    }
  }
}

inline std::array<std::uint32_t, 4> load_matrices(const void* row) {
  const auto mine = load_once<16>(row);
  const executor::Warp& rows = executor::meet_warp({mine[0], mine[1], mine[2], mine[3]});
  const int g = executor::running.lane / 4;
  const int t = executor::running.lane % 4;
  return {rows[g][t], rows[8 + g][t], rows[16 + g][t], rows[24 + g][t]};
}

inline void prefetch(const void* /*byte*/) {}
void keep(auto*& /*pointer*/) {}

}  // namespace tensoryard::cuda::ptx
