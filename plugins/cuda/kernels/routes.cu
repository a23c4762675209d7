// Sorts the slots of a `moe_linear` by expert. Where there are many, each block counts its share of
// them, and then in a second launch places it.
//
// Atomics hand out the places within an expert, so their order may differ from run to run. No
// result does: a row's sums do not depend on its batch.
#include "device/faults.cuh"
#include "kernels/factors.hpp"

namespace tensoryard::cuda {
namespace {

using Counter = unsigned;
constexpr int most_threads = 1024;
constexpr int shared_counters = 1024;

struct Sorting {
  Rows<3> rows;  // the result, x and the ids
  Lookup experts;
  Routes routes;
  Counter* tallies;  // of each block, for each expert and then for bad ids

  [[nodiscard]] TY_DEVICE std::int64_t bad() const { return experts.table_rows; }
  [[nodiscard]] TY_DEVICE Counter* tally(unsigned block) const {
    return tallies + (block * (bad() + 1));
  }

  /// Calls visit(slot, its expert) for each of this thread's slots.
  template <class Visit>
  TY_DEVICE void each_slot(Visit visit) const {
    for (std::int64_t slot = thread_item(); slot < rows.count; slot += gridDim.x * blockDim.x) {
      const auto id = read<std::int64_t, Integers>(rows[slot][2], 0);
      visit(slot, experts.has(id) ? id : bad());
    }
  }
};

/// Of rows and of batches.
using Counts = std::array<Counter, 2>;

struct Shared {
  std::array<Counter, shared_counters> counters;
  std::array<Counts, warp_lanes> by_warp;
};

/// Only a lone block may have more experts than shared memory has counters.
TY_DEVICE Counter* counters_of(const Sorting& job) {
  return job.bad() < shared_counters ? ptx::shared<Shared>().counters.data() : job.tallies;
}

TY_DEVICE void count_slots(const Sorting& job, Counter* counters) {
  for (std::int64_t expert = threadIdx.x; expert <= job.bad(); expert += blockDim.x) {
    counters[expert] = 0;
  }
  __syncthreads();
  job.each_slot([&](std::int64_t /*slot*/, std::int64_t id) { atomicAdd(&counters[id], 1); });
  __syncthreads();
}

/// Gives `taken` plus what the threads before this one want, and then adds all of them to `taken`.
TY_DEVICE Counts take(Counts& taken, const Counts& wanted) {
  auto& by_warp = ptx::shared<Shared>().by_warp;
  const unsigned lane = threadIdx.x % warp_lanes;
  const unsigned own_warp = threadIdx.x / warp_lanes;
  Counts through = wanted;
  TY_UNROLLED for (unsigned distance = 1; distance < warp_lanes; distance *= 2) {
    TY_UNROLLED for (Counter& sum : through) {
      const Counter earlier = __shfl_sync(whole_warp, sum, (lane - distance) % warp_lanes);
      sum += lane >= distance ? earlier : 0;
    }
  }
  if (lane == warp_lanes - 1) {
    by_warp[own_warp] = through;
  }
  __syncthreads();
  Counts first{};
  for (unsigned warp = 0; warp < blockDim.x / warp_lanes; ++warp) {
    TY_UNROLLED for (int kind = 0; kind < 2; ++kind) {
      first[kind] = warp == own_warp ? taken[kind] + through[kind] - wanted[kind] : first[kind];
      taken[kind] += by_warp[warp][kind];
    }
  }
  __syncthreads();
  return first;
}

/// Sets each counter to this block's first place for that expert. The blocks share out the batches.
TY_DEVICE void plan(const Sorting& job, Counter* counters) {
  const auto most = static_cast<Counter>(job.routes.batch_rows);
  Counts taken{};
  for (std::int64_t base = 0; base <= job.bad(); base += blockDim.x) {
    const std::int64_t expert = base + threadIdx.x;
    Counter rows = 0;
    Counter before = 0;
    for (unsigned block = 0; expert <= job.bad() && block < gridDim.x; ++block) {
      before = block == blockIdx.x ? rows : before;
      rows += (gridDim.x == 1 ? counters : job.tally(block))[expert];
    }
    const Counter batches = expert < job.bad() ? sdk::ceil_div(rows, most) : 0;
    const auto [first_row, first_batch] = take(taken, {rows, batches});
    if (expert <= job.bad()) {
      counters[expert] = first_row + before;
    }
    for (Counter index = blockIdx.x; index < batches; index += gridDim.x) {
      job.routes.batches[first_batch + index] = {
          expert, first_row + (index * most),
          static_cast<int>(std::min(rows - (index * most), most))};
    }
  }
  if (thread_item() == 0) {
    *job.routes.queue = {.batches = taken[1]};
  }
  for (std::int64_t spare = taken[1] + thread_item(); spare < job.routes.batch_count;
       spare += gridDim.x * blockDim.x) {
    job.routes.batches[spare] = {};
  }
  __syncthreads();
}

__global__ __launch_bounds__(most_threads, 1) void tally(const __grid_constant__ Sorting job) {
  Counter* const counters = counters_of(job);
  ptx::await_turn();
  count_slots(job, counters);
  if (threadIdx.x <= job.bad()) {
    job.tally(blockIdx.x)[threadIdx.x] = counters[threadIdx.x];
  }
}

__global__ __launch_bounds__(most_threads, 1) void sort(const __grid_constant__ Sorting job) {
  Counter* const counters = counters_of(job);
  ptx::await_turn();
  if (gridDim.x == 1) {
    count_slots(job, counters);
  }
  plan(job, counters);
  job.each_slot([&](std::int64_t slot, std::int64_t expert) {
    const Counter place = atomicAdd(&counters[expert], 1);
    job.routes.slots[place] = slot;
    job.routes.starts[place] = job.rows.offsets(slot)[1];
    if (expert == job.bad()) {
      for (std::int64_t column = 0; column < job.rows.length; ++column) {
        write<Floats>(job.rows[slot][0], column, 0.0F);
      }
      job.experts.refuse(job.rows);
    }
  });
}

/// A second launch costs about as much as a second slot for each thread.
std::int64_t blocks_for(std::int64_t slots, std::int64_t experts) {
  constexpr std::int64_t most_blocks = 32;
  return slots <= 2L * most_threads || experts >= shared_counters
             ? 1
             : std::min(sdk::ceil_div(slots, most_threads), most_blocks);
}

}  // namespace

std::int64_t counters_to_sort(std::int64_t slots, std::int64_t experts) {
  return blocks_for(slots, experts) * (experts + 1);
}

void sort_slots(const sdk::Call& call, const Routes& routes, unsigned* counters) {
  const auto rows = Rows<3>::along_last({call.result(), call.operand(0), call.operand(2)});
  const std::int64_t experts = call.operand(1).extent(0);
  const std::int64_t threads = sdk::round_up(std::max(rows.count, experts + 1), warp_lanes);
  const Grid grid{blocks_for(rows.count, experts),
                  static_cast<int>(std::min<std::int64_t>(threads, most_threads))};
  const Sorting job{rows, {experts, 0, stream_of(call).ticket()}, routes, counters};
  if (grid.blocks > 1) {
    launch(call, tally, grid, job);
  }
  launch(call, sort, grid, job);
}

}  // namespace tensoryard::cuda
