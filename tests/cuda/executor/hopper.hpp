// What the PTX ISA says of sm_90a's asynchronous instructions. Each takes effect as late as it may:
// when a thread waits for it.
#pragma once

#include <cuda.h>

#include <span>

#include "executor/threads.hpp"

namespace executor {

/// cp.async.bulk.tensor. The target is NaN until the copy is waited for.
void start_copy(const CUtensorMap& boxes, int row, int column, std::span<std::byte> target,
                std::uint64_t& arrivals);
void await_copy(std::uint64_t& arrivals, unsigned index);

/// This thread's part of wgmma.m64nNk16, with N / 2 sums. `lanes` hold its warp's rows of A.
void multiply_box(std::span<float> sums, const Warp& lanes, const std::byte* box, int slice);

}  // namespace executor
