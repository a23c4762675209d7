// Products with any dense experts, which cuBLASLt cannot pick by ids that only the device knows.
//
// A warp takes four rows of w and up to four of x. Neighbouring lanes read neighbouring chunks.
#include "device/linear.cuh"

namespace tensoryard::cuda {
namespace {

constexpr int warps = 4;
constexpr int w_rows = 4;

__global__ __launch_bounds__(warp_lanes* warps) void multiply(const __grid_constant__ Linear job) {
  const Batch batch = job.batch();
  const std::int64_t first_output = ((job.part() * warps) + threadIdx.y) * w_rows;
  ptx::await_turn();
  if (batch.rows == 0 || first_output >= job.outputs) {
    return;
  }

  const Line expert = job.w.moved(batch.expert * job.expert_pitch);
  std::array<std::array<float, w_rows>, dots_rows> sums{};
  TY_KEEP_LOOP for (std::int64_t column = threadIdx.x * chunk_length; column < job.depth;
                    column += warp_lanes * chunk_length) {
    const Piece piece = Piece::at(column, job.depth);
    std::array<Floats::Raw, w_rows> raw;
    TY_UNROLLED for (int at = 0; at < w_rows; ++at) {
      raw[at] = fetch<Floats>(
          expert.moved(std::min(first_output + at, job.outputs - 1) * job.weight_pitch), piece);
    }
    std::array<Chunk<float>, w_rows> w;
    TY_UNROLLED for (int at = 0; at < w_rows; ++at) {
      w[at] = widen<float, Floats>(raw[at], expert.dtype);
    }
    TY_UNROLLED for (int row = 0; row < dots_rows; ++row) {
      if (row < batch.rows) {
        const auto x =
            load<float, Among<float>>(job.x.moved((batch.first_row + row) * job.x_pitch), piece);
        TY_UNROLLED for (int at = 0; at < chunk_length * w_rows; ++at) {
          float& sum = sums[row][at % w_rows];
          sum = fmaf(w[at % w_rows][at / w_rows], x[at / w_rows], sum);
        }
      }
    }
  }
  job.finish(batch, first_output, sums);
}

}  // namespace

void multiply_dots(const sdk::Call& call, const Factors& factors) {
  const Linear job = Linear::of(factors, dots_rows);
  launch(call, multiply,
         {job.blocks(sdk::ceil_div(job.outputs, warps * w_rows)), warp_lanes, warps}, job);
}

}  // namespace tensoryard::cuda
