// Quantized `linear` for few rows of x, on tensor cores, over packed weights.
//
// The time goes into reading the weights, so each is read once, straight into the registers that
// `mma` wants it in, a step ahead of its use. Weights take the instruction's 16-row side and x its
// 8-column side, so 1 to 8 rows of x cost the same. A code becomes its exact level in bf16 with a
// mask and one subtraction; scales and offsets are applied to each group's sums in f32.
//
// A block takes one panel. Its warps take turns along K, and add their sums in a fixed order.
#include <bit>

#include "device/linear.cuh"
#include "device/step.cuh"

namespace tensoryard::cuda {
namespace {

constexpr int tile_rows = 8;  // of x

/// A lane's sums for one tile of x: its four rows of w, each by two rows of x.
using Sums = std::array<std::array<float, 4>, 2>;

/// Adds one group of a step. `x` points to this lane's columns of the step's first group.
template <class Block, std::size_t Tiles>
TY_DEVICE void add_group(const Step<Block>& step, int group, bool is_padding,
                         const std::array<const Bfloat16*, Tiles>& x, unsigned column,
                         std::array<Sums, Tiles>& sums) {
  constexpr int slices = Panels<Block>::group_slices;
  using Columns = Vector<std::array<std::uint32_t, 2>, slices>;
  TY_UNROLL for (std::size_t tile = 0; tile < Tiles; ++tile) {
    const Columns b = is_padding ? Columns{} : *reinterpret_cast<const Columns*>(x[tile] + column);
    std::array<float, 4> x_sums{};
    Sums dots{};
    TY_UNROLL for (int slice = 0; slice < slices; ++slice) {
      ptx::mma_bf16(dots[0], step.fragment(0, (group * slices) + slice), b[slice]);
      ptx::mma_bf16(dots[1], step.fragment(1, (group * slices) + slice), b[slice]);
      if constexpr (Panels<Block>::has_offsets) {
        ptx::mma_bf16(x_sums, {pair_of_ones, pair_of_ones, pair_of_ones, pair_of_ones}, b[slice]);
      }
    }
    TY_UNROLL for (int at = 0; at < 2 * lane_rows; ++at) {
      float& sum = sums[tile][at / 4][at % 4];
      sum = fmaf(step.scale(group, at / 2), dots[at / 4][at % 4], sum);
      if constexpr (Panels<Block>::has_offsets) {
        sum = fmaf(-step.offset(group, at / 2), x_sums[at % 2], sum);
      }
    }
  }
}

constexpr int most_warps = 16;

/// Rows of 36 put a warp's writes on 32 different banks.
using WarpSums = std::array<std::array<std::array<float, panel_rows + 4>, tile_rows>, most_warps>;

TY_DEVICE void finish_tile(const Linear& job, const Sums& sums, std::int64_t first_row,
                           std::int64_t first_output) {
  auto& by_warp = ptx::shared<WarpSums>();
  const unsigned lane = threadIdx.x;
  TY_UNROLL for (int at = 0; at < 2 * lane_rows; ++at) {
    by_warp[threadIdx.y][(lane % 4 * 2) + (at % 2)][(lane / 4) + (at / 2 * 8)] =
        sums[at / 4][at % 4];
  }
  __syncthreads();
  TY_KEEP_LOOP for (unsigned row = threadIdx.y; row < tile_rows; row += blockDim.y) {
    float total = 0;
    TY_KEEP_LOOP for (unsigned warp = 0; warp < blockDim.y; ++warp) {
      total += by_warp[warp][row][lane];
    }
    job.finish(first_row + row, first_output + lane, total);
  }
  __syncthreads();
}

struct Product {
  Linear linear;
  std::int64_t first_row;  // of w's view, in its storage
  unsigned batches;        // of x's rows; they are neighbours in the grid, and share w through L2
};

/// More sums need more registers, and so leave room for fewer warps.
constexpr int most_threads_with(std::size_t tiles) {
  return warp_lanes * (tiles == 1 ? most_warps : most_warps / 2);
}

/// Two tiles fit in half of a processor's registers, unless the format has offsets.
template <class Block, std::size_t Tiles>
constexpr int least_blocks = Tiles == 2 && !Panels<Block>::has_offsets ? 2 : 1;

template <class Block, std::size_t Tiles>
__global__ __launch_bounds__(most_threads_with(Tiles), (least_blocks<Block, Tiles>)) void multiply(
    const __grid_constant__ Product product) {
  using Packed = Panels<Block>;
  if (!ptx::has_bf16()) {
    return;  // never launched there, and so compiled to nothing
  }
  const Linear& job = product.linear;
  const Packed panels{job.weights.base, job.weights.layout};
  const int lane = static_cast<int>(threadIdx.x);
  const std::int64_t panel = (product.first_row / panel_rows) + (blockIdx.x / product.batches);
  const std::int64_t first_row = blockIdx.x % product.batches * Tiles * tile_rows;
  const auto steps = static_cast<unsigned>(panels.layout.steps);

  std::array<const Bfloat16*, Tiles> x;
  TY_UNROLL for (std::size_t tile = 0; tile < Tiles; ++tile) {
    x[tile] = job.row(first_row + (tile * tile_rows) + (lane / 4)) + (lane % 4 * Packed::group / 4);
  }

  std::array<Sums, Tiles> sums{};
  Step<Block> next(panels, (panel * steps) + threadIdx.y, lane);
  TY_KEEP_LOOP for (unsigned index = threadIdx.y; index < steps; index += blockDim.y) {
    const Step<Block> step = next;
    if (index + blockDim.y < steps) {
      next = Step<Block>(panels, (panel * steps) + index + blockDim.y, lane);
    }
    TY_UNROLL for (int group = 0; group < Packed::step_groups; ++group) {
      const unsigned column = (index * step_columns) + (group * Packed::group);
      const bool is_padding = Packed::length < step_columns && group > 0 && column >= job.depth;
      add_group(step, group, is_padding, x, column, sums);
    }
  }

  TY_UNROLL for (std::size_t tile = 0; tile < Tiles; ++tile) {
    finish_tile(job, sums[tile], first_row + (tile * tile_rows),
                (panel * panel_rows) - product.first_row);
  }
}

template <class Block, std::size_t Tiles>
void launch_tiles(const sdk::Call& call, const Linear& job) {
  constexpr std::int64_t busy_warps = 16;  // as many as a processor has registers for
  const std::int64_t first_row = job.first_weight / job.depth;
  const std::int64_t batches = sdk::ceil_div(job.x.rows, Tiles * tile_rows);
  const std::int64_t blocks =
      batches * sdk::ceil_div((first_row % panel_rows) + job.outputs, panel_rows);
  const std::int64_t wanted =
      std::clamp(busy_warps * device_of(call).properties.processors / blocks, 4L,
                 std::int64_t{most_threads_with(Tiles) / warp_lanes});
  const auto warps = std::bit_floor<unsigned>(std::min(wanted, job.weights.layout.steps));
  launch(call, multiply<Block, Tiles>, {blocks, warp_lanes, static_cast<int>(warps)},
         {job, first_row, static_cast<unsigned>(batches)});
}

}  // namespace

void multiply_panels(const sdk::Call& call, const Activations& x) {
  const Linear job = Linear::of(call, x);
  formats::visit_format(call.operand(1).dtype(), [&]<class Block>() {
    if (x.rows <= tile_rows) {
      launch_tiles<Block, 1>(call, job);
    } else if (x.rows <= 2L * tile_rows) {
      launch_tiles<Block, 2>(call, job);
    } else {
      // Short groups with offsets leave no registers for four tiles.
      constexpr bool is_crowded = Panels<Block>::group == 16 && Panels<Block>::has_offsets;
      launch_tiles<Block, (is_crowded ? 2 : 4)>(call, job);
    }
  });
}

}  // namespace tensoryard::cuda
