// Quantized `linear` for few rows of x, without tensor cores: for weights that are not packed, and
// for GPUs with no bf16.
//
// A warp takes two rows of w and up to four of x. Neighbouring lanes decode neighbouring groups, so
// the warp reads each row of w in order, and a value once decoded serves every row of x.
#include "device/linear.cuh"

namespace tensoryard::cuda {
namespace {

constexpr int warps = 4;
constexpr int w_rows = 2;
constexpr int x_rows = 4;

using Sums = std::array<std::array<float, w_rows>, x_rows>;

struct Product {
  Linear linear;
  unsigned batches;  // of x's rows; they are neighbours in the grid, and share w through L2
};

template <class Block>
TY_DEVICE void add_group(const Linear& job, const std::array<Decoder<Block>, w_rows>& w,
                         std::int64_t first_row, std::int64_t column, Sums& sums) {
  TY_UNROLL for (int part = 0; part < Panels<Block>::group / chunk_length; ++part) {
    std::array<std::array<Vector<float, 4>, 2>, w_rows> values;
    TY_UNROLL for (int output = 0; output < w_rows; ++output) {
      values[output] = {w[output].quad(2 * part), w[output].quad((2 * part) + 1)};
    }
    TY_UNROLL for (int row = 0; row < x_rows; ++row) {
      if (row == 0 || first_row + row < job.x.rows) {
        const auto raw = reinterpret_cast<const Vector<std::uint32_t, 4>*>(
            job.row(first_row + row) + column)[part];
        const Chunk<float> x = widen_from<float, Bfloat16>(raw);
        TY_UNROLL for (int at = 0; at < chunk_length * w_rows; ++at) {
          const int k = at / w_rows;
          float& sum = sums[row][at % w_rows];
          sum = fmaf(values[at % w_rows][k / 4][k % 4], x[k], sum);
        }
      }
    }
  }
}

template <class Block>
__global__ __launch_bounds__(warp_lanes* warps) void multiply(
    const __grid_constant__ Product product) {
  constexpr std::int64_t group = Panels<Block>::group;
  const Linear& job = product.linear;
  const std::int64_t first_output =
      ((std::int64_t{blockIdx.x / product.batches} * warps) + threadIdx.y) * w_rows;
  const std::int64_t first_row = std::int64_t{blockIdx.x % product.batches} * x_rows;
  if (first_output >= job.outputs) {
    return;
  }

  Sums sums{};
  TY_KEEP_LOOP for (std::int64_t column = threadIdx.x * group; column < job.depth;
                    column += warp_lanes * group) {
    std::array<Decoder<Block>, w_rows> w;
    TY_UNROLL for (int at = 0; at < w_rows; ++at) {
      const std::int64_t output =
          first_output + at < job.outputs ? first_output + at : first_output;
      w[at] = job.weights.group<Block>(job.first_weight + (output * job.weight_stride) + column);
    }
    add_group(job, w, first_row, column, sums);
  }

  // Each of the first lanes ends up with one total.
  float mine = 0;
  TY_UNROLL for (unsigned at = 0; at < x_rows * w_rows; ++at) {
    if (first_row + (at / w_rows) < job.x.rows) {
      float total = sums[at / w_rows][at % w_rows];
      TY_UNROLL for (int distance = 1; distance < warp_lanes; distance *= 2) {
        total += __shfl_xor_sync(whole_warp, total, distance);
      }
      mine = threadIdx.x == at ? total : mine;
    }
  }
  if (threadIdx.x < x_rows * w_rows) {
    job.finish(first_row + (threadIdx.x / w_rows), first_output + (threadIdx.x % w_rows), mine);
  }
}

}  // namespace

void multiply_groups(const sdk::Call& call, const Activations& x) {
  const Linear job = Linear::of(call, x);
  const std::int64_t batches = sdk::ceil_div(x.rows, x_rows);
  formats::visit_format(call.operand(1).dtype(), [&]<class Block>() {
    launch(call, multiply<Block>,
           {batches * sdk::ceil_div(job.outputs, warps * w_rows), warp_lanes, warps},
           {job, static_cast<unsigned>(batches)});
  });
}

}  // namespace tensoryard::cuda
