// The one way to start a kernel. A kernel takes a single struct, as `const __grid_constant__`, so
// that it can index the struct's arrays without a copy in local memory.
#pragma once

#include "device/ptx.cuh"
#include "runtime/device.hpp"

namespace tensoryard::cuda {

inline constexpr int warp_lanes = 32;
inline constexpr unsigned whole_warp = 0xffffffffU;

struct Grid {
  std::int64_t blocks;
  int threads_x;
  int threads_y = 1;
  int layers = 1;  ///< of blocks, along y
};

template <class Parameters>
void launch(const sdk::Call& call, void (*kernel)(Parameters), const Grid& grid,
            const std::type_identity_t<Parameters>& parameters) {
  if (grid.blocks > INT32_MAX) {
    throw sdk::Failure(TY_FAILED, "the call needs more than 2^31 - 1 thread blocks");
  }
  const Stream& stream = stream_of(call);
  const Current current(stream.device());
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks), grid.layers);
  config.blockDim = dim3(grid.threads_x, grid.threads_y);
  config.stream = stream.handle();
  check(cudaLaunchKernelEx(&config, kernel, parameters), "launch a kernel");
}

/// A thread for each of `items`, which finds its own with `thread_item`.
inline Grid thread_each(std::int64_t items, int threads) {
  return {.blocks = sdk::ceil_div(items, threads), .threads_x = threads};
}

TY_DEVICE std::int64_t thread_item() {
  return (std::int64_t{blockIdx.x} * blockDim.x) + threadIdx.x;
}

}  // namespace tensoryard::cuda
