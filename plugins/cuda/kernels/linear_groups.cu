// Quantized `linear` for few rows of x, without tensor cores: for weights that are not packed, and
// for GPUs with no bf16.
//
// A warp takes four rows of w and up to two of x. Neighbouring lanes decode neighbouring groups, so
// the warp reads each row of w in order, and a value once decoded serves every row of x.
#include "device/linear.cuh"

namespace tensoryard::cuda {
namespace {

constexpr int warps = 4;
constexpr int w_rows = 4;

using Sums = std::array<std::array<float, w_rows>, groups_rows>;

template <class Block>
TY_DEVICE void add_group(const Linear& job, const std::array<Decoder<Block>, w_rows>& w,
                         const Batch& batch, std::int64_t column, Sums& sums) {
  TY_UNROLLED for (int part = 0; part < Panels<Block>::group / chunk_length; ++part) {
    std::array<std::array<Vector<float, 4>, 2>, w_rows> values;
    TY_UNROLLED for (int output = 0; output < w_rows; ++output) {
      values[output] = {w[output].quad(2 * part), w[output].quad((2 * part) + 1)};
    }
    TY_UNROLLED for (int row = 0; row < groups_rows; ++row) {
      if (row == 0 || row < batch.rows) {
        const Chunk<float> x = load<float, Aligned<Among<Bfloat16>>>(
            job.x.moved((batch.first_row + row) * job.x_pitch),
            {column + (part * chunk_length), chunk_length});
        TY_UNROLLED for (int at = 0; at < chunk_length * w_rows; ++at) {
          const int k = at / w_rows;
          float& sum = sums[row][at % w_rows];
          sum = fmaf(values[at % w_rows][k / 4][k % 4], x[k], sum);
        }
      }
    }
  }
}

template <class Block>
__global__ __launch_bounds__(warp_lanes* warps) void multiply(const __grid_constant__ Linear job) {
  constexpr std::int64_t group = Panels<Block>::group;
  const Batch batch = job.batch();
  const std::int64_t first_output = ((job.part() * warps) + threadIdx.y) * w_rows;
  ptx::await_turn();
  if (batch.rows == 0 || first_output >= job.outputs) {
    return;
  }

  const std::int64_t expert = job.first_weight + (batch.expert * job.expert_pitch);
  Sums sums{};
  TY_KEEP_LOOP for (std::int64_t column = threadIdx.x * group; column < job.depth;
                    column += warp_lanes * group) {
    const auto groups = job.weights.groups<Block, w_rows>([&](int at) {
      return expert + (std::min(first_output + at, job.outputs - 1) * job.weight_pitch) + column;
    });
    std::array<Decoder<Block>, w_rows> w;
    TY_UNROLLED for (int at = 0; at < w_rows; ++at) { w[at] = Decoder<Block>(groups[at]); }
    add_group(job, w, batch, column, sums);
  }
  job.finish(batch, first_output, sums);
}

}  // namespace

void multiply_groups(const sdk::Call& call, const Factors& factors) {
  const Linear job = Linear::of(factors, groups_rows);
  formats::visit_format(factors.w.dtype(), [&]<class Block>() {
    launch(call, multiply<Block>,
           {job.blocks(sdk::ceil_div(job.outputs, warps * w_rows)), warp_lanes, warps}, job);
  });
}

}  // namespace tensoryard::cuda
