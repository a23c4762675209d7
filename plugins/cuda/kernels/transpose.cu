// A copy whose source and target are dense along different axes. A block passes a square tile
// through shared memory, so that both its reads and its writes are of neighbouring elements.
#include <tensoryard/sdk/operands.hpp>

#include "device/rows.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int side = warp_lanes;
constexpr int warps = 4;

/// The target is [..., rows, columns] and dense along columns. The source is dense along rows.
struct Transposition {
  sdk::Walk<2> matrices;  // in the target and in the source
  std::byte *target, *source;
  std::int64_t rows, columns, target_pitch, source_pitch;
};

template <class Bits>
__global__ __launch_bounds__(side* warps,
                             4) void transpose(const __grid_constant__ Transposition job) {
  // The extra column puts each column of the tile on different banks.
  auto& tile = ptx::shared<std::array<std::array<Bits, side + 1>, side>>();
  const auto across = static_cast<unsigned>(sdk::ceil_div(job.columns, side));
  const auto down = static_cast<unsigned>(sdk::ceil_div(job.rows, side));
  const std::int64_t column = std::int64_t{blockIdx.x % across} * side;
  const std::int64_t row = std::int64_t{blockIdx.x / across % down} * side;
  const auto offsets = job.matrices[blockIdx.x / across / down];
  Bits* const target = reinterpret_cast<Bits*>(job.target) + offsets[0];
  const Bits* const source = reinterpret_cast<const Bits*>(job.source) + offsets[1];

  const unsigned lane = threadIdx.x;
  ptx::await_turn();
  TY_UNROLLED for (unsigned turn = 0; turn < side / warps; ++turn) {
    if (const unsigned at = (turn * warps) + threadIdx.y;
        column + at < job.columns && row + lane < job.rows) {
      tile[at][lane] = source[((column + at) * job.source_pitch) + row + lane];
    }
  }
  __syncthreads();
  TY_UNROLLED for (unsigned turn = 0; turn < side / warps; ++turn) {
    if (const unsigned at = (turn * warps) + threadIdx.y;
        row + at < job.rows && column + lane < job.columns) {
      target[((row + at) * job.target_pitch) + column + lane] = tile[lane][at];
    }
  }
}

}  // namespace

bool transpose_into(const sdk::Call& call, sdk::View source, sdk::View target) {
  const int down = sdk::dense_axis(source, side / 2);
  const int across = sdk::dense_axis(target, side / 2);
  if (source.dtype() != target.dtype() || down < 0 || across < 0 || down == across) {
    return false;
  }
  TyTensor corners = target.raw();
  corners.shape[down] = corners.shape[across] = 1;
  const Transposition job{sdk::walk(corners, source), target.base(),         source.base(),
                          target.extent(down),        target.extent(across), target.stride(down),
                          source.stride(across)};
  const std::int64_t tiles = sdk::ceil_div(job.rows, side) * sdk::ceil_div(job.columns, side);
  sdk::visit_dense(target.dtype(), [&]<class T>() {
    launch(call, transpose<stored::Bits<T>>, {job.matrices.count() * tiles, side, warps}, job);
  });
  return true;
}

}  // namespace tensoryard::cuda
