// What the PTX ISA says of sm_90a's asynchronous instructions. Each takes effect as late as it may:
// when a thread waits for it.
#pragma once

#include <cuda.h>

#include <span>

#include "executor/threads.hpp"

namespace executor {

/// An mbarrier.
struct Arrivals {
  std::uint32_t ended = 0;  ///< rounds
  std::uint16_t wanted = 0, come = 0;
};

void arrive(Arrivals& arrivals);
/// cp.async.bulk.tensor. The target is NaN until the copy is waited for.
void start_copy(const CUtensorMap& boxes, std::span<const int> at, std::span<std::byte> target,
                Arrivals& arrivals);
void await_round(Arrivals& arrivals, unsigned index);

/// This thread's part of wgmma.m64nNk16, with N / 2 sums. `lanes` hold its warp's rows of A.
/// Transposed, a slice is 16 rows of neighbouring boxes of 128 rows.
template <class T>
void multiply_box(std::span<float> sums, const Warp& lanes, const std::byte* box, int slice,
                  bool is_transposed = false);
/// The same for all four slices, with A in a box too.
template <class T>
void multiply_boxes(std::span<float> sums, const std::byte* a, const std::byte* b);

}  // namespace executor
