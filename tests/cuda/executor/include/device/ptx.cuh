// Takes the place of the plugin's PTX wrappers, and calls their host models.
#pragma once

#include <cuda_runtime.h>

#define TY_DEVICE inline
#define TY_UNROLL
#define TY_KEEP_LOOP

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

using executor::model::mask_and_flip;
using executor::model::narrow_f16;
using executor::model::widen_f16;

inline std::uint32_t narrow_bf16(float first, float second) {
  require_bf16();
  return executor::model::narrow_bf16(first, second);
}

inline std::uint32_t fma_bf16(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  require_bf16();
  return executor::model::fma_bf16(a, b, c);
}

inline void mma_bf16(std::array<float, 4>& sums, const std::array<std::uint32_t, 4>& a,
                     const std::array<std::uint32_t, 2>& b) {
  require_bf16();
  const executor::Warp& lanes = executor::meet_warp({a[0], a[1], a[2], a[3], b[0], b[1]});
  sums = executor::model::mma_bf16(lanes, executor::running.lane, sums);
}

inline std::array<std::uint32_t, 4> load_once(const std::uint32_t* from) {
  executor::require(reinterpret_cast<std::uintptr_t>(from) % 16 == 0, "a misaligned vector load");
  return {from[0], from[1], from[2], from[3]};
}

}  // namespace tensoryard::cuda::ptx
