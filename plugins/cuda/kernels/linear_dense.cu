// Products of many rows with experts in bf16 or f16, on tensor cores.
//
// A warp takes 32 rows of w and a batch of x, which the block's warps share through L1. The order
// of columns within an `mma` is free as long as w and x agree on it, so each lane reads 16
// neighbouring bytes of both straight into its operands.
#include "device/linear.cuh"

namespace tensoryard::cuda {
namespace {

constexpr int warps = 4;
constexpr int tile_rows = 8;  // of x
using Words = Vector<std::uint32_t, 4>;

template <class T, std::size_t Tiles>
__global__ __launch_bounds__(warp_lanes* warps,
                             2) void multiply(const __grid_constant__ Linear job) {
  if (!ptx::has_bf16()) {
    return;  // never launched there, and so compiled to nothing
  }
  const Batch batch = job.batch();
  const std::int64_t first_output = ((job.part() * warps) + uniform_warp()) * panel_rows;
  ptx::await_turn();
  if (batch.rows == 0 || first_output >= job.outputs) {
    return;
  }

  // The lane's rows of w, and then of x. Those past the last repeat it, and their sums are dropped.
  const int g = static_cast<int>(threadIdx.x / 4);
  const int t = static_cast<int>(threadIdx.x % 4);
  std::array<const Words*, lane_rows + Tiles> rows;
  TY_UNROLLED for (int at = 0; at < std::ssize(rows); ++at) {
    const std::int64_t output = std::min(first_output + g + (8 * at), job.outputs - 1);
    const std::int64_t row = batch.first_row + std::min(g + (8 * (at - lane_rows)), batch.rows - 1);
    rows[at] = reinterpret_cast<const Words*>(
        at < lane_rows
            ? job.w.moved((batch.expert * job.expert_pitch) + (output * job.weight_pitch)).first
            : job.x.moved(row * job.x_pitch).first);
  }

  std::array<std::array<float, 4>, 2 * Tiles> sums{};
  const std::int64_t chunks = job.depth / chunk_length;
  TY_KEEP_LOOP for (std::int64_t first = 0; first < chunks; first += 8) {
    std::array<std::array<Words, lane_rows + Tiles>, 2> halves;
    TY_UNROLLED for (std::size_t at = 0; at < 2 * rows.size(); ++at) {
      const std::int64_t chunk = first + t + (at % 2 * 4);
      halves[at % 2][at / 2] = chunk < chunks ? rows[at / 2][chunk] : Words{};
    }
    TY_UNROLLED for (int slice = 0; slice < 4; ++slice) {
      const auto& words = halves[slice / 2];
      const int word = slice % 2 * 2;
      TY_UNROLLED for (std::size_t at = 0; at < sums.size(); ++at) {
        const auto& upper = words[at % 2 * 2];
        const auto& lower = words[(at % 2 * 2) + 1];
        const auto& x = words[lane_rows + (at / 2)];
        ptx::mma<T>(sums[at], {upper[word], lower[word], upper[word + 1], lower[word + 1]},
                    {x[word], x[word + 1]});
      }
    }
  }

  TY_UNROLLED for (std::size_t at = 0; at < 8 * Tiles; ++at) {
    job.finish(batch, static_cast<int>((at / 8 * tile_rows) + (at % 2)) + (2 * t),
               first_output + g + (at % 8 / 2 * 8), sums[at / 4][at % 4]);
  }
}

}  // namespace

void multiply_dense(const sdk::Call& call, const Factors& factors) {
  const int tiles = factors.wanted_rows() <= 2 * tile_rows ? 2 : 8;
  const Linear job = Linear::of(factors, tiles * tile_rows);
  const auto kernel = [&]<class T>(T) { return tiles == 2 ? multiply<T, 2> : multiply<T, 8>; };
  launch(call, job.w.dtype == f16 ? kernel(Float16{}) : kernel(Bfloat16{}),
         {job.blocks(sdk::ceil_div(job.outputs, warps * panel_rows)), warp_lanes, warps}, job);
}

}  // namespace tensoryard::cuda
