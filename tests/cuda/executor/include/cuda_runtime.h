// Takes the place of the toolkit's header, so that the host compiler can build CUDA kernels. The
// types and the API's declarations are still the toolkit's own.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the names are CUDA's.

// The toolkit would define this as nothing, and so give each thread its own copy.
#define __shared__ shared_memory_comes_from_ptx_shared
#define __launch_bounds__(...)

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "executor/models.hpp"
#include "executor/threads.hpp"

inline const uint3& threadIdx = executor::running.thread;
inline const uint3& blockIdx = executor::running.block;
inline const dim3& blockDim = executor::running.block_size;
inline const dim3& gridDim = executor::running.grid_size;

inline void __syncthreads() { executor::meet_block(); }
inline void __syncwarp() { executor::meet_warp({}); }
inline void __threadfence_system() {}

inline float __shfl_xor_sync(unsigned mask, float value, int distance) {
  executor::require(mask == 0xffffffffU, "only shuffles of a whole warp are modelled");
  const executor::Warp& lanes = executor::meet_warp({std::bit_cast<std::uint32_t>(value)});
  return std::bit_cast<float>(lanes[executor::running.lane ^ distance][0]);
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  executor::require(mask == 0xffffffffU, "only shuffles of a whole warp are modelled");
  executor::Registers mine{};
  tensoryard::sdk::store(mine.data(), value);
  const executor::Warp& lanes = executor::meet_warp(mine);
  return tensoryard::sdk::load<T>(
      &lanes[(executor::running.lane / width * width) + (source % width)]);
}

inline int __any_sync(unsigned mask, int holds) {
  executor::require(mask == 0xffffffffU, "only votes of a whole warp are modelled");
  const executor::Warp& lanes = executor::meet_warp({static_cast<std::uint32_t>(holds)});
  return std::ranges::any_of(lanes, [](const auto& lane) { return lane[0] != 0; }) ? 1 : 0;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  return executor::model::byte_perm(low, high, selectors);
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((low | (std::uint64_t{high} << 32)) >> (shift % 32));
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((low | (std::uint64_t{high} << 32)) << (shift % 32) >> 32);
}

// The C library declares these names, but does not define them.
#define __sinf sinf
#define __cosf cosf

// One thread runs at a time.
inline unsigned atomicAdd(unsigned* word, unsigned value) {
  return std::exchange(*word, *word + value);
}
inline void atomicMin(unsigned long long* word, unsigned long long value) {
  *word = std::min(*word, value);
}
inline unsigned long long atomicExch(unsigned long long* word, unsigned long long value) {
  return std::exchange(*word, value);
}

template <class Parameters>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters),
                               const Parameters& parameters) {
  static_assert(sizeof(Parameters) <= 4096 && std::is_trivially_copyable_v<Parameters>);
  return executor::launch(*config, reinterpret_cast<const void*>(kernel),
                          [kernel, parameters] { kernel(parameters); });
}

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
