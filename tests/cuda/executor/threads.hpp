// Runs a kernel's threads on the host, as fibers, one cluster of blocks at a time.
#pragma once

#include <cuda_runtime_api.h>

#include <deque>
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
void meet_cluster();
/// Lets every other thread run first.
void yield();
/// Waits for all 32 lanes, and gives what each brought.
const Warp& meet_warp(Registers mine);
/// The block's array for `key`. Its bytes start as 0xff, which is NaN in every float.
void* shared_memory(const void* key, std::size_t bytes);
/// What the launch asked for, in this block or in another of its cluster. It starts likewise.
std::byte* requested_shared();
std::byte* requested_shared(unsigned rank);

/// Work that this thread has started, and that happens only when it is waited for.
std::deque<std::function<void()>>& unfinished();

using Kernel = std::function<void()>;

/// Queues `kernel`, unless the launch passes a GPU's limits.
cudaError_t launch(const cudaLaunchConfig_t& config, const void* address, Kernel kernel);

/// A kernel's memory opens when its first thread calls this.
void await_turn();

struct Grid {
  dim3 blocks, threads;
  unsigned cluster;  ///< blocks along y
  std::size_t shared_bytes;
};

/// Runs it now.
void run_grid(const Grid& grid, int architecture, const Kernel& kernel);

}  // namespace executor
