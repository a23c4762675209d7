// Runs a kernel's threads on the host, as fibers, one block at a time.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "executor/models.hpp"

namespace executor {

struct Running {
  uint3 thread, block;
  dim3 block_size, grid_size;
  int lane;
  int architecture;
};

/// The thread that runs now.
extern Running running;

/// Ends the process, for a kernel or a host call that a GPU would leave undefined.
[[noreturn]] void violate(const char* rule);

inline void require(bool holds, const char* rule) {
  if (!holds) {
    violate(rule);
  }
}

void meet_block();
/// Waits for all 32 lanes, and gives what each brought.
const Warp& meet_warp(const Registers& mine);
/// The block's array for `key`. Its bytes start as 0xff, which is NaN in every float.
void* shared_memory(const void* key, std::size_t bytes);

using Kernel = std::function<void()>;

/// Queues `kernel`, unless the launch passes a GPU's limits.
cudaError_t launch(const cudaLaunchConfig_t& config, Kernel kernel);

/// Runs it now.
void run_grid(dim3 grid_size, dim3 block_size, int architecture, const Kernel& kernel);

}  // namespace executor
