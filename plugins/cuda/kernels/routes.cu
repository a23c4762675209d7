// Sorts the slots of a `moe_linear` by expert, in one block. Atomics hand out the places, so the
// order may differ from run to run. No result does: a row's sums do not depend on its batch.
#include "device/faults.cuh"
#include "kernels/factors.hpp"

namespace tensoryard::cuda {
namespace {

using Counter = unsigned;
constexpr int most_threads = 1024;

struct Sorting {
  Rows<3> rows;  // the result, x and the ids
  Lookup experts;
  Routes routes;
  Counter* spare_counters;
};

struct Taken {
  Counter rows, batches;
  std::array<Counter, 1024> counters;
};

__global__ __launch_bounds__(most_threads) void sort(const __grid_constant__ Sorting job) {
  const Routes& routes = job.routes;
  const std::int64_t bad = job.experts.table_rows;
  const auto each = [&](std::int64_t count, auto visit) {
    for (std::int64_t index = threadIdx.x; index < count; index += blockDim.x) {
      visit(index);
    }
    __syncthreads();
  };
  const auto expert_of = [&](std::int64_t slot) {
    const auto id = read<std::int64_t, Integers>(job.rows[slot][2], 0);
    return job.experts.has(id) ? id : bad;
  };
  auto& taken = ptx::shared<Taken>();
  if (threadIdx.x == 0) {
    taken.rows = taken.batches = 0;
  }
  // For each expert, and then for bad ids: its count of slots, and later its next place.
  Counter* const counters =
      bad < std::ssize(taken.counters) ? taken.counters.data() : job.spare_counters;
  ptx::await_turn();

  each(bad + 1, [&](std::int64_t expert) { counters[expert] = 0; });
  each(job.rows.count, [&](std::int64_t slot) { atomicAdd(&counters[expert_of(slot)], 1); });
  each(bad + 1, [&](std::int64_t expert) {
    const Counter rows = counters[expert];
    const Counter first = counters[expert] = atomicAdd(&taken.rows, rows);
    const auto most = static_cast<Counter>(routes.batch_rows);
    const Counter batches = expert == bad ? 0 : sdk::ceil_div(rows, most);
    Batch* const batch = routes.batches + atomicAdd(&taken.batches, batches);
    for (Counter index = 0; index < batches; ++index) {
      batch[index] = {expert, first + (index * most),
                      static_cast<int>(std::min(rows - (index * most), most))};
    }
  });
  each(routes.batch_count - static_cast<std::int64_t>(taken.batches),
       [&](std::int64_t spare) { routes.batches[taken.batches + spare] = {}; });
  each(job.rows.count, [&](std::int64_t slot) {
    const std::int64_t expert = expert_of(slot);
    const Counter place = atomicAdd(&counters[expert], 1);
    routes.slots[place] = slot;
    routes.starts[place] = job.rows.offsets(slot)[1];
    if (expert == bad) {
      for (std::int64_t column = 0; column < job.rows.length; ++column) {
        write<Floats>(job.rows[slot][0], column, 0.0F);
      }
      job.experts.refuse(job.rows);
    }
  });
}

}  // namespace

void sort_slots(const sdk::Call& call, const Routes& routes, unsigned* counters) {
  const auto rows = Rows<3>::along_last({call.result(), call.operand(0), call.operand(2)});
  const std::int64_t experts = call.operand(1).extent(0);
  const std::int64_t threads = sdk::round_up(std::max(rows.count, experts), warp_lanes);
  launch(call, sort, {1, static_cast<int>(std::min<std::int64_t>(threads, most_threads))},
         {rows, {experts, 0, stream_of(call).ticket()}, routes, counters});
}

}  // namespace tensoryard::cuda
