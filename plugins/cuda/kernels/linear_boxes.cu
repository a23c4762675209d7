// Products with experts in bf16 or f16, on Hopper's tensor cores.
//
// A tile is a batch of up to 128 rows of x by 256 rows of w. Both come as boxes through a ring in
// shared memory, which one warp keeps filling. Two groups of four warps each multiply 64 rows of x,
// if the batch has them. A block takes one tile after another, so the next one's boxes arrive while
// this one's sums go out.
//
// Tiles are handed out in order, to whichever block is free. So those that share rows of w run at
// the same time, and meet in L2. With fixed shares, the blocks would drift too far apart for that.
#include "device/hopper.cuh"
#include "device/linear.cuh"
#include "kernels/gemm.hpp"
#include "runtime/boxes.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int group_warps = 4;
constexpr int warp_rows = 16;
constexpr int group_rows = group_warps * warp_rows;
constexpr int groups = boxes_rows / group_rows;
constexpr int warps = groups * group_warps;  // that multiply
constexpr unsigned stages = 4;

template <std::size_t Rows>
using Box = std::array<std::uint16_t, Rows * step_columns>;
using Sums = std::array<float, boxes_outputs / 2>;

/// 32 columns of a warp's sums, on their way to whole chunks. The gap spreads writes over all
/// banks.
using Tray = std::array<std::array<Vector<float, 4>, 8 + 2>, warp_rows>;

struct Tile {
  Batch batch;  // with no rows, after the last
  int first_output;
};

struct Shared {
  std::array<Box<boxes_outputs>, stages> w;
  std::array<std::array<Box<group_rows>, groups>, stages> x;
  std::array<Tray, warps> trays;
  std::array<Tile, stages> tiles;  // each comes with its first step
  std::array<ptx::Arrivals, stages> filled, emptied;
};

struct Product {
  CUtensorMap x, w;  // the latter with all the experts' rows
  Linear linear;
  unsigned parts, steps;
  bool is_usual;  // the result has the dtype of w, and whole chunks that start on 16 bytes
};

/// A band of batches goes through the parts of w together, and then the next band does.
TY_DEVICE Tile tile_at(const Product& product, unsigned index) {
  constexpr unsigned band = 16;
  const Routes& routes = product.linear.routes;
  const unsigned batches = routes.queue->batches;
  if (index >= batches * product.parts) {
    return {};
  }
  const unsigned first = index / product.parts / band * band;
  const unsigned width = std::min(batches - first, +band);
  const unsigned within = index - (first * product.parts);
  return {routes.batches[first + (within % width)],
          static_cast<int>(within / width * boxes_outputs)};
}

TY_DEVICE void request(const Product& product, Shared& shared, unsigned stage, const Tile& tile,
                       unsigned step) {
  const auto column = static_cast<int>(step * step_columns);
  const auto w_row =
      static_cast<int>(tile.batch.expert * product.linear.outputs) + tile.first_output;
  ptx::Arrivals& filled = shared.filled[stage];
  ptx::copy_box(product.w, w_row, column, &shared.w[stage], sizeof shared.w[0], filled);
  TY_UNROLLED for (int group = 0; group < groups; ++group) {
    if (group * group_rows < tile.batch.rows) {
      ptx::copy_box(product.x, static_cast<int>(tile.batch.first_row) + (group * group_rows),
                    column, &shared.x[stage][group], sizeof shared.x[0][0], filled);
    } else {
      ptx::arrive(filled);
    }
  }
}

TY_DEVICE void fill_ring(const Product& product, Shared& shared) {
  unsigned turn = 0;
  unsigned index = blockIdx.x;
  TY_KEEP_LOOP while (true) {
    const Tile tile = tile_at(product, index);
    TY_KEEP_LOOP for (unsigned step = 0; step < product.steps; ++step, ++turn) {
      const unsigned stage = turn % stages;
      if (turn >= stages) {
        ptx::await_round(shared.emptied[stage], (turn / stages) - 1);
      }
      if (step == 0 && threadIdx.x == 0) {
        shared.tiles[stage] = tile;
      }
      __syncwarp();
      if (tile.batch.rows == 0) {
        TY_UNROLLED for (int box = 0; box <= groups; ++box) { ptx::arrive(shared.filled[stage]); }
        return;
      }
      request(product, shared, stage, tile, step);
    }
    index = uniform(threadIdx.x == 0 ? gridDim.x + atomicAdd(&product.linear.routes.queue->taken, 1)
                                     : 0);
  }
}

/// `slots` are the result's rows for this lane's two, or negative for none.
template <class Results>
TY_DEVICE void write_out(const Linear& job, const Sums& sums, Tray& tray,
                         const std::array<int, 2>& slots, int first_output) {
  const unsigned g = threadIdx.x / 4;
  const unsigned t = threadIdx.x % 4;
  TY_UNROLLED for (int first = 0; first < boxes_outputs; first += 32) {
    TY_UNROLLED for (int at = 0; at < 16; at += 2) {
      auto* const pairs = reinterpret_cast<Vector<float, 2>*>(&tray[g + (at % 4 * 4)]);
      pairs[(at / 4 * 4) + t] = {{sums[(first / 2) + at], sums[(first / 2) + at + 1]}};
    }
    __syncwarp();
    const Piece piece = Piece::at(first_output + first + (t * chunk_length), job.outputs);
    const auto write_row = [&](unsigned half) {
      if (const int slot = half == 0 ? slots[0] : slots[1]; slot >= 0) {
        const auto& row = tray[g + (8 * half)];
        store<Results>(job.result.moved(slot * job.result_pitch), piece,
                       sdk::bits_as<Chunk<float>>(std::array{row[2 * t], row[(2 * t) + 1]}));
      }
    };
    if constexpr (Results::is_aligned) {
      write_row(0);
      write_row(1);
    } else {
      TY_KEEP_LOOP for (unsigned half = 0; half < 2; ++half) { write_row(half); }
    }
    __syncwarp();
  }
}

template <class T>
TY_DEVICE void empty_ring(const Product& product, Shared& shared, unsigned warp) {
  const unsigned group = warp / group_warps;
  unsigned turn = 0;
  TY_KEEP_LOOP while (true) {
    ptx::await_round(shared.filled[turn % stages], turn / stages);
    const auto [batch, first_output] = shared.tiles[turn % stages];
    const int rows = uniform(batch.rows);
    if (rows == 0) {
      return;
    }
    __syncwarp();  // all lanes have the tile before one of them gives its stage back
    const unsigned end = turn + product.steps;
    if (static_cast<int>(group * group_rows) >= rows) {
      TY_KEEP_LOOP for (; turn != end; ++turn) {
        ptx::await_round(shared.filled[turn % stages], turn / stages);
        ptx::arrive(shared.emptied[turn % stages]);
      }
      continue;
    }
    std::array<int, 2> slots;
    TY_UNROLLED for (int half = 0; half < 2; ++half) {
      const auto row = static_cast<int>((warp * warp_rows) + (threadIdx.x / 4) + (8 * half));
      slots[half] = row < batch.rows
                        ? static_cast<int>(product.linear.routes.slots[batch.first_row + row])
                        : -1;
    }
    Sums sums{};
    ptx::pin(sums);
    const auto start_step = [&] {
      const unsigned stage = turn % stages;
      ptx::await_round(shared.filled[stage], turn / stages);
      ptx::start_box_products<T>(sums, &shared.x[stage][group], &shared.w[stage]);
    };
    start_step();
    TY_KEEP_LOOP while (++turn != end) {
      start_step();
      ptx::await_products<1>(sums);
      ptx::arrive(shared.emptied[(turn - 1) % stages]);
    }
    ptx::await_products<0>(sums);
    ptx::arrive(shared.emptied[(turn - 1) % stages]);
    if (product.is_usual) {  // the tensor cores wait meanwhile, so it should not branch
      write_out<Aligned<Among<T>>>(product.linear, sums, shared.trays[warp], slots, first_output);
    } else {
      write_out<Floats>(product.linear, sums, shared.trays[warp], slots, first_output);
    }
  }
}

template <class T>
__global__ __launch_bounds__(warp_lanes*(warps + 1),
                             1) void multiply(const __grid_constant__ Product product) {
  if (!ptx::has_warp_groups()) {
    return;  // never launched there, and so compiled to nothing
  }
  auto& shared = *reinterpret_cast<Shared*>(ptx::requested_shared());
  const unsigned warp = uniform_warp();
  if (warp == 0 && threadIdx.x == 0) {
    TY_UNROLLED for (unsigned stage = 0; stage < stages; ++stage) {
      ptx::reset(shared.filled[stage], 1 + groups);
      ptx::reset(shared.emptied[stage], warps);
    }
  }
  __syncthreads();
  ptx::await_turn();
  if (warp == warps) {
    fill_ring(product, shared);
  } else {
    empty_ring<T>(product, shared, warp);
  }
}

}  // namespace

void multiply_boxes(const sdk::Call& call, const Factors& factors) {
  const Linear job = Linear::of(factors, boxes_rows);
  const std::int64_t parts = sdk::ceil_div(job.outputs, boxes_outputs);
  if (job.blocks(parts) > INT32_MAX) {
    throw sdk::Failure(TY_FAILED, "the call needs more than 2^31 - 1 tiles");
  }
  const bool is_usual = job.result.dtype == job.w.dtype && job.outputs % chunk_length == 0 &&
                        reinterpret_cast<std::uintptr_t>(job.result.first) % 16 == 0;
  const int processors = device_of(call).properties.processors;
  launch(call, job.w.dtype == f16 ? multiply<Float16> : multiply<Bfloat16>,
         {.blocks = std::min<std::int64_t>(job.blocks(parts), processors),
          .threads_x = warp_lanes,
          .threads_y = warps + 1,
          .shared_bytes = sizeof(Shared)},
         {boxes_of(factors.x, group_rows), boxes_of(as_matrix(factors.w), boxes_outputs), job,
          static_cast<unsigned>(parts),
          static_cast<unsigned>(sdk::ceil_div(job.depth, step_columns)), is_usual});
}

}  // namespace tensoryard::cuda
