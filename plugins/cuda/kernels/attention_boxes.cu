// attention on Hopper's tensor cores, for many rows and a 16-bit cache. Heads are padded to 64 or
// 128.
//
// Tiles of 128 keys come as boxes through a ring in shared memory, which one warp keeps filling:
// those of k and v in turn. Two groups of four warps each have 64 rows of q. They take
// turns on the tensor cores, so one weighs its scores while the other multiplies. A block takes one
// place after another, and the next one's boxes and rows of q arrive meanwhile.
//
// The last tile ends with the last key that the place sees, and the first may start before key 0,
// where boxes hold zeros. So the unused part of a cache is never read.
#include "device/attention_tile.cuh"
#include "device/hopper.cuh"
#include "runtime/boxes.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int group_warps = 4, groups = 2;
constexpr int warps = groups * group_warps;  // that multiply
constexpr int warp_rows = 16, block_rows = warps * warp_rows;
constexpr int tile_keys = 128, box_columns = 64;
constexpr unsigned stages = 4;

template <int Width>
struct Shared {
  using Box = std::array<std::uint16_t, std::size_t{tile_keys} * box_columns>;
  using Queries = Shelf<Width, warp_lanes>;

  std::array<std::array<Box, Width / box_columns>, stages> tiles;
  std::array<std::array<std::byte, warp_rows * Queries::row_bytes>, warps> queries;
  std::array<ptx::Arrivals, stages> filled, emptied;
  std::array<ptx::Arrivals, groups> may_multiply;
};

struct Work {
  CUtensorMap k, v;
  AttentionJob job;
  unsigned places;
};

/// The block's place in a round. Odd rounds go backwards, which evens out causal work.
TY_DEVICE unsigned place_in(unsigned round) {
  return (round * gridDim.x) + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
}

/// Where the first tile starts. There is at least one.
TY_DEVICE int first_key(const Sight& sight) {
  return sight.end - ((((sight.end - 1) / tile_keys) + 1) * tile_keys);
}

template <int Width>
TY_DEVICE void fill_ring(const Work& work, Shared<Width>& shared) {
  unsigned turn = 0;
  TY_KEEP_LOOP for (unsigned round = 0; place_in(round) < work.places; ++round) {
    const Place place(work.job, block_rows, place_in(round));
    const Sight sight(work.job, place, block_rows, 0);
    const auto request = [&](const CUtensorMap& boxes, int first) {
      const unsigned stage = turn % stages;
      if (turn >= stages) {
        ptx::await_round(shared.emptied[stage], (turn / stages) - 1);
      }
      TY_UNROLLED for (int box = 0; box < Width / box_columns; ++box) {
        ptx::copy_box(boxes,
                      {static_cast<int>(place.set.batch), static_cast<int>(place.set.head), first,
                       box * box_columns},
                      &shared.tiles[stage][box], sizeof shared.tiles[0][0], shared.filled[stage]);
      }
      ++turn;
    };
    TY_KEEP_LOOP for (int first = first_key(sight); first < sight.end; first += tile_keys) {
      request(work.k, first);
      request(work.v, first);
    }
  }
}

/// One of the warps that multiply.
template <class T, int Width>
class Attender {
 public:
  TY_DEVICE Attender(const Work& work, Shared<Width>& shared, unsigned warp)
      : work_(work), shared_(shared), warp_(warp) {}

  TY_DEVICE void run() {
    if (warp_ / group_warps == 1) {
      pass_turn();
    }
    fetch_queries(place_in(0));
    TY_KEEP_LOOP for (unsigned round = 0; place_in(round) < work_.places; ++round) {
      ptx::await_copies<0>();
      __syncwarp();
      attend(round);
    }
  }

 private:
  using Tile = WarpTile<T, Width, tile_keys, 1>;

  TY_DEVICE void attend(unsigned round) {
    const AttentionJob& job = work_.job;
    const auto place = [&] { return Place(job, block_rows, place_in(round)); };
    const unsigned warp_row = warp_ * warp_rows;
    const Sight sight(job, place(), block_rows, warp_row);
    Tile tile;
    const auto weigh = [&](int first) {
      release(2 * step_);
      tile.weigh(job, place, sight, first);
    };

    start_scores(tile);
    pass_turn();
    ptx::await_products<0>(tile.scores);
    weigh(first_key(sight));
    keep_weights(tile);
    TY_KEEP_LOOP for (int first = first_key(sight) + tile_keys; first < sight.end;
                      first += tile_keys) {
      start_scores(tile);
      tile.shrink_sums();
      start_sums(tile);
      pass_turn();
      ptx::await_products<1>(tile.scores);
      ptx::pin(tile.scores);
      weigh(first);
      await_sums(tile);
      keep_weights(tile);
    }
    __syncwarp();
    fetch_queries(place_in(round + 1));
    tile.shrink_sums();
    start_sums(tile);
    await_sums(tile);
    tile.finish(job, place(), warp_row);
  }

  [[nodiscard]] TY_DEVICE auto shelf() const {
    return typename Shared<Width>::Queries{shared_.queries[warp_].data()};
  }

  TY_DEVICE void fetch_queries(unsigned index) const {
    if (index < work_.places) {
      Place(work_.job, block_rows, index)
          .fetch_queries<T, warp_rows>(work_.job, shelf(), warp_ * warp_rows);
    }
  }

  [[nodiscard]] TY_DEVICE const void* await_tile(unsigned turn) const {
    ptx::await_round(shared_.filled[turn % stages], turn / stages);
    return &shared_.tiles[turn % stages];
  }

  TY_DEVICE void release(unsigned turn) const { ptx::arrive(shared_.emptied[turn % stages]); }
  TY_DEVICE void pass_turn() const { ptx::arrive(shared_.may_multiply[1 - (warp_ / group_warps)]); }

  TY_DEVICE void start_scores(Tile& tile) {
    std::array<std::array<std::uint32_t, 4>, Width / 16> queries;  // too many to keep
    TY_UNROLLED for (unsigned slice = 0; slice < Width / 16; ++slice) {
      queries[slice] = shelf().left(0, slice);
    }
    const void* const keys = await_tile(2 * step_);
    ptx::await_round(shared_.may_multiply[warp_ / group_warps], step_);
    ptx::start_row_products<T>(tile.scores[0], queries, keys);
  }

  /// Ends a step. Its product with the values is part of the next.
  TY_DEVICE void keep_weights(const Tile& tile) {
    TY_UNROLLED for (int slice = 0; slice < tile_keys / 16; ++slice) {
      weights_[slice] = tile.weights(0, slice);
    }
    ++step_;
  }

  TY_DEVICE void start_sums(Tile& tile) {
    ptx::start_column_products<T>(tile.sums[0], weights_, await_tile((2 * step_) - 1));
  }

  TY_DEVICE void await_sums(Tile& tile) {
    ptx::await_products<0>(tile.sums);
    release((2 * step_) - 1);
  }

  const Work& work_;
  Shared<Width>& shared_;
  unsigned warp_, step_ = 0;
  std::array<std::array<std::uint32_t, 4>, tile_keys / 16> weights_;
};

/// A third group is there for its first warp, and gives the others most of its registers.
template <class T, int Width>
__global__ __launch_bounds__(warp_lanes*(warps + group_warps),
                             1) void attend(const __grid_constant__ Work work) {
  if (!ptx::has_warp_groups()) {
    return;  // never launched there, and so compiled to nothing
  }
  auto& shared = *reinterpret_cast<Shared<Width>*>(ptx::requested_shared());
  const unsigned warp = uniform_warp();
  if (warp == 0 && threadIdx.x == 0) {
    TY_UNROLLED for (unsigned stage = 0; stage < stages; ++stage) {
      ptx::reset(shared.filled[stage], Width / box_columns);
      ptx::reset(shared.emptied[stage], warps);
    }
    TY_UNROLLED for (ptx::Arrivals& turns : shared.may_multiply) { ptx::reset(turns, group_warps); }
  }
  __syncthreads();
  ptx::await_turn();
  work.job.check_lengths();
  if (warp >= warps) {
    ptx::lower_registers<40>();
    if (warp == warps) {
      fill_ring(work, shared);
    }
  } else {
    ptx::raise_registers<232>();
    Attender<T, Width>(work, shared, warp).run();
  }
}

}  // namespace

bool attend_in_boxes(const sdk::Call& call, const AttentionJob& job) {
  const Properties& gpu = device_of(call).properties;
  const std::int64_t places = job.sets() * sdk::ceil_div(job.rows(), block_rows);
  if (!gpu.has_warp_groups || job.padded_width() > 128 || places > INT32_MAX ||
      !has_boxes(call.operand(1)) || !has_boxes(call.operand(2))) {
    return false;
  }
  visit_cache<64, 128>(job, [&]<class T, int Width>() {
    launch(call, attend<T, Width>,
           {.blocks = std::min<std::int64_t>(places, gpu.processors),
            .threads_x = warp_lanes,
            .threads_y = warps + group_warps,
            .shared_bytes = sizeof(Shared<Width>)},
           {boxes_of(call.operand(1), tile_keys), boxes_of(call.operand(2), tile_keys), job,
            static_cast<unsigned>(places)});
  });
  return true;
}

}  // namespace tensoryard::cuda
