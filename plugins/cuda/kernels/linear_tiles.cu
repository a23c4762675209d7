// Quantized `linear` for many rows of x, on Hopper's tensor cores, over packed weights.
//
// Four warps take a panel each, and up to 128 rows of x. They turn their weights into bf16 in
// registers, one slice while `wgmma` multiplies the slice before, so no decoded weight ever reaches
// memory. x comes through a ring in shared memory, a step to a box, which one thread keeps filling.
//
// A block takes the least of three heights that holds its batch, since most experts' last is short.
// Where there are too few blocks, those of a cluster share out K. They then add their sums, in a
// fixed order, through each other's shared memory.
#include <ranges>

#include "device/hopper.cuh"
#include "device/linear.cuh"
#include "device/panel_reader.cuh"
#include "kernels/kernels.hpp"
#include "runtime/boxes.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int warps = 4;
constexpr int block_outputs = warps * panel_rows;
/// One block decodes while the other multiplies. More gain nothing.
constexpr int resident_blocks = 2;

constexpr int least_rows = 32;

template <int Rows>
constexpr unsigned ring_boxes = Rows == tiles_rows ? 4 : 8;

constexpr unsigned chunks = block_outputs / chunk_length;

/// The first half of each chunk, a gap, and then the second halves. So a warp's reads are dense,
/// and its writes fall on 32 different banks.
using SumRow = std::array<Vector<float, 4>, (2 * chunks) + 1>;

template <int Rows>
struct Shared {
  union {
    std::array<std::array<Bfloat16, std::size_t{Rows} * step_columns>, ring_boxes<Rows>> ring;
    std::array<SumRow, Rows> sums;
  };
  std::array<ptx::Arrivals, ring_boxes<Rows>> arrivals;
};

struct Product {
  std::array<CUtensorMap, 3> boxes;  // of x, for each height that a batch may need
  Linear linear;
  PanelRange panels;
};

/// Adds the cluster's sums for this block's share of the rows, and writes them out.
TY_DEVICE void finish(const Linear& job, const Batch& batch, const SumRow* sums,
                      std::int64_t first_output) {
  constexpr unsigned height = warps * warp_lanes / chunks;
  const unsigned thread = (threadIdx.y * warp_lanes) + threadIdx.x;
  const std::int64_t output = first_output + (thread % chunks * chunk_length);
  const Piece piece = Piece::at(output, job.outputs);
  const Chunk<float> bias =
      job.bias && output >= 0 ? load<float, Floats>(job.bias, piece) : Chunk<float>{};
  TY_KEEP_LOOP for (int row = (blockIdx.y * height) + (thread / chunks); row < batch.rows;
                    row += gridDim.y * height) {
    Chunk<float> total{};
    TY_KEEP_LOOP for (unsigned first = 0; first < gridDim.y; first += 4) {
      std::array<std::array<Vector<float, 4>, 2>, 4> parts{};  // all in flight at once
      TY_UNROLLED for (unsigned rank = 0; rank < 4; ++rank) {
        if (first + rank < gridDim.y) {
          const auto* const part = ptx::in_block(first + rank, &sums[row][thread % chunks]);
          parts[rank] = {part[0], part[chunks + 1]};
        }
      }
      TY_UNROLLED for (int at = 0; at < 4 * chunk_length; ++at) {
        total[at % 8] += parts[at / 8][at / 4 % 2][at % 4];
      }
    }
    if (output >= 0) {
      TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
        total[at] = fmaf(total[at], level_factor, bias[at]);
      }
      store<Floats>(job.result_row(batch.first_row + row), piece, total);
    }
  }
}

/// Leaves the block's sums at the start of its shared memory.
template <class Block, int Rows>
TY_DEVICE void multiply_batch(const Product& product, const Batch& batch) {
  constexpr unsigned boxes = ring_boxes<Rows>;
  auto& shared = *reinterpret_cast<Shared<Rows>*>(ptx::requested_shared());
  const PanelRange& panels = product.panels;
  const std::int64_t first_panel = product.linear.part() * warps;
  const auto first_row = static_cast<int>(batch.first_row);
  const unsigned first = blockIdx.y * panels.steps / gridDim.y;
  const unsigned end = (blockIdx.y + 1) * panels.steps / gridDim.y;
  const unsigned warp = uniform_warp();
  const auto request = [&](unsigned turn) {
    if (warp == 0 && first + turn < end) {
      ptx::copy_box(product.boxes[Rows / (2 * least_rows)], first_row,
                    static_cast<int>((first + turn) * step_columns), &shared.ring[turn % boxes],
                    sizeof shared.ring[0], shared.arrivals[turn % boxes]);
    }
  };

  // A warp past the last panel repeats it, since `wgmma` needs all four.
  const std::int64_t panel = std::min(first_panel + warp, panels.count - 1);
  const PanelReader<Block> reader(product.linear.weights.panel(panels.at(batch, panel)), first,
                                  end - 1, 1);
  if (warp == 0 && threadIdx.x == 0) {
    TY_UNROLLED for (ptx::Arrivals& arrivals : shared.arrivals) { ptx::reset(arrivals); }
  }
  __syncthreads();
  ptx::await_turn();

  TY_KEEP_LOOP for (unsigned turn = 0; turn < boxes - 1; ++turn) { request(turn); }
  std::array<std::array<float, Rows / 2>, 2> sums{};
  ptx::pin(sums);
  unsigned turn = 0;
  reader.each([&](const Step<Block>& step, unsigned /*next*/) {
    using Packed = Panels<Block>;
    std::array<typename Step<Block>::Scaling, Packed::step_groups> scalings;
    TY_UNROLLED for (int group = 0; group < Packed::step_groups; ++group) {
      scalings[group] = step.scaling(group);
    }
    ptx::await_round(shared.arrivals[turn % boxes], turn / boxes);
    TY_UNROLLED for (int slice = 0; slice < step_slices; ++slice) {
      ptx::start_products(sums, step.values(slice, scalings[slice / Packed::group_slices]),
                          &shared.ring[turn % boxes], slice);
      ptx::await_products<1>(sums);
    }
    // The step before this one has ended. A branch between slices would make them run one by one.
    __syncthreads();
    request(turn++ + boxes - 1);
  });
  ptx::await_products<0>(sums);

  __syncthreads();
  const unsigned g = threadIdx.x / 4;
  const unsigned first_chunk = (g / 4 * (chunks + 1)) + (warp * lane_rows);
  TY_UNROLLED for (int at = 0; at < Rows; ++at) {
    const int half = at / (Rows / 2);
    const int index = at % (Rows / 2);
    SumRow& row = shared.sums[(index / 4 * 8) + (threadIdx.x % 4 * 2) + (index % 2)];
    row[first_chunk + (2 * half) + (index % 4 / 2)][g % 4] = sums[half][index];
  }
}

template <class Block>
__global__ __launch_bounds__(warp_lanes* warps, resident_blocks) void multiply(
    const __grid_constant__ Product product) {
  if (!ptx::has_warp_groups()) {
    return;  // never launched there, and so compiled to nothing
  }
  const Batch batch = product.linear.batch();
  const int rows = uniform(batch.rows);
  if (rows == 0) {
    return;
  }
  if (rows <= least_rows) {
    multiply_batch<Block, least_rows>(product, batch);
  } else if (rows <= 2 * least_rows) {
    multiply_batch<Block, 2 * least_rows>(product, batch);
  } else {
    multiply_batch<Block, tiles_rows>(product, batch);
  }
  ptx::meet_cluster();
  finish(product.linear, batch, reinterpret_cast<const SumRow*>(ptx::requested_shared()),
         (product.linear.part() * block_outputs) - product.panels.rows_before);
  ptx::meet_cluster();  // a block's shared memory goes when it does
}

/// The blocks that each processor gets. A cluster lies within one group of processors, so large
/// ones leave some of each group idle.
std::int64_t turns_of(std::int64_t blocks, unsigned shares, int processors) {
  if (shares <= 2) {
    return sdk::ceil_div(blocks * shares, processors);
  }
  const std::int64_t turns = sdk::ceil_div(blocks * shares, processors - (processors / 8));
  return turns == 1 ? 1 : sdk::round_up(turns, resident_blocks);
}

/// The size of cluster that ends soonest, by a model fitted on an H100.
unsigned shares_of(std::int64_t blocks, unsigned steps, int rows, int processors) {
  constexpr unsigned largest_cluster = 8;
  const double lone_block =
      rows == tiles_rows ? 1.2 : 1.5;  // its time, against that of one among others
  const auto time = [&](unsigned shares) {
    const int steps_to_finish = shares == 1 ? 2 : 3 + (rows / 32);
    return std::max(static_cast<double>(turns_of(blocks, shares, processors)), lone_block) *
           (sdk::ceil_div(steps, shares) + steps_to_finish);
  };
  return std::ranges::min(std::views::iota(1U, std::min(steps, largest_cluster) + 1), {}, time);
}

__global__ __launch_bounds__(ptx::has_warp_groups() ? 2 : 1) void probe() {}

}  // namespace

const void* probe_kernel() { return reinterpret_cast<const void*>(probe); }

void multiply_tiles(const sdk::Call& call, const Factors& factors) {
  const Linear job = Linear::of(factors, tiles_rows);
  const PanelRange panels = PanelRange::of(job);
  Product product{.linear = job, .panels = panels};
  int rows = least_rows / 2;
  for (CUtensorMap& boxes : product.boxes) {
    if (rows < std::max<std::int64_t>(job.rows, least_rows)) {
      boxes = boxes_of(factors.x, rows *= 2);
    }
  }
  const std::int64_t blocks = job.blocks(sdk::ceil_div(panels.count, warps));
  const Properties& gpu = device_of(call).properties;
  const int shares = static_cast<int>(shares_of(blocks, panels.steps, rows, gpu.processors));
  const Grid grid{
      .blocks = blocks,
      .threads_x = warp_lanes,
      .threads_y = warps,
      .layers = shares,
      .is_clustered = true,
      .shared_bytes = sizeof(Shared<tiles_rows>),
      .most_resident = turns_of(blocks, shares, gpu.processors) == 1 ? 1 : resident_blocks};
  formats::visit_format(factors.w.dtype(),
                        [&]<class Block>() { launch(call, multiply<Block>, grid, product); });
}

}  // namespace tensoryard::cuda
