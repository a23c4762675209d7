// The one way to start a kernel. A kernel takes a single struct, as `const __grid_constant__`, so
// that it can index the struct's arrays without a copy in local memory. It must call
// `ptx::await_turn` before it touches memory, and should find its addresses first.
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
  int layers = 1;                ///< of blocks, along y
  bool is_clustered = false;     ///< whether a block and those in its other layers are a cluster
  std::size_t shared_bytes = 0;  ///< for `ptx::requested_shared`
  /// On one processor; 0 for any number. Where launches overlap, blocks go wherever there is room
  /// first, and so would crowd onto the processors that the kernel before left idle.
  int most_resident = 0;
};

template <class Parameters>
void launch(const sdk::Call& call, void (*kernel)(Parameters), const Grid& grid,
            const std::type_identity_t<Parameters>& parameters) {
  if (grid.blocks > INT32_MAX) {
    throw sdk::Failure(TY_FAILED, "the call needs more than 2^31 - 1 thread blocks");
  }
  const Stream& stream = stream_of(call);
  const Current current(stream.device());
  const Properties& gpu = device_of(call).properties;
  const std::size_t shared_bytes =
      gpu.overlaps_launches() && grid.most_resident > 0
          ? std::max(grid.shared_bytes, gpu.shared_bytes / (grid.most_resident + 1))
          : grid.shared_bytes;
  device_of(call).allow_shared(reinterpret_cast<const void*>(kernel), shared_bytes);
  std::array<cudaLaunchAttribute, 2> attributes{};
  cudaLaunchConfig_t config{.gridDim = dim3(static_cast<unsigned>(grid.blocks), grid.layers),
                            .blockDim = dim3(grid.threads_x, grid.threads_y),
                            .dynamicSmemBytes = shared_bytes,
                            .stream = stream.handle(),
                            .attrs = attributes.data()};
  if (gpu.overlaps_launches()) {
    attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.is_clustered) {
    attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
    attributes[config.numAttrs++].val.clusterDim = {1, config.gridDim.y, 1};
  }
  check(cudaLaunchKernelEx(&config, kernel, parameters), "launch a kernel");
}

/// A thread for each of `items`, which finds its own with `thread_item`.
inline Grid thread_each(std::int64_t items, int threads) {
  return {.blocks = sdk::ceil_div(items, threads), .threads_x = threads};
}

/// A value that is the same in every lane, such that the compiler knows it.
template <class T>
TY_DEVICE T uniform(T value) {
  return __shfl_sync(whole_warp, value, 0);
}

/// In a block that is a warp wide.
TY_DEVICE unsigned uniform_warp() { return uniform(threadIdx.y); }

TY_DEVICE std::int64_t thread_item() {
  return (std::int64_t{blockIdx.x} * blockDim.x) + threadIdx.x;
}

}  // namespace tensoryard::cuda
