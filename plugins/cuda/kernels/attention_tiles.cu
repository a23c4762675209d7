// attention by `mma`, for many rows and a 16-bit cache. Heads are padded to 64, 128 or 256.
//
// A block holds its rows of q in shared memory, in the cache's dtype, and each of its warps takes
// 32 of them; or 16, of the widest. Tiles of k and v arrive by asynchronous copies, each while the
// other is multiplied.
#include "device/attention_tile.cuh"

namespace tensoryard::cuda {
namespace {

constexpr int warps = 4, threads = warps * warp_lanes;

template <int Width>
constexpr int tile_keys = Width == 64 ? 64 : 32;
template <int Width>
constexpr int warp_bands = Width == 256 ? 1 : 2;
template <int Width>
constexpr int tile_rows = warps * 16 * warp_bands<Width>;

template <class T, int Width, int Keys, int Bands>
TY_DEVICE void score(WarpTile<T, Width, Keys, Bands>& tile, Shelf<Width, threads> queries,
                     Shelf<Width, threads> keys) {
  const unsigned lane = threadIdx.x;
  tile.scores = {};
  TY_UNROLLED for (unsigned slice = 0; slice < Width / 16; ++slice) {
    std::array<std::array<std::uint32_t, 4>, Bands> left;
    TY_UNROLLED for (unsigned band = 0; band < Bands; ++band) {
      left[band] = queries.left(16 * band, slice);
    }
    TY_UNROLLED for (unsigned eight = 0; eight < Keys / 8; eight += 2) {
      const auto right = ptx::load_matrices(
          keys.at((8 * (eight + (lane / 16))) + (lane % 8), (2 * slice) + (lane / 8 % 2)));
      TY_UNROLLED for (int band = 0; band < Bands; ++band) {
        ptx::mma<T>(tile.scores[band][eight], left[band], {right[0], right[1]});
        ptx::mma<T>(tile.scores[band][eight + 1], left[band], {right[2], right[3]});
      }
    }
  }
}

template <class T, int Width, int Keys, int Bands>
TY_DEVICE void add_values(WarpTile<T, Width, Keys, Bands>& tile, Shelf<Width, threads> values) {
  const unsigned lane = threadIdx.x;
  TY_UNROLLED for (int slice = 0; slice < Keys / 16; ++slice) {
    std::array<std::array<std::uint32_t, 4>, Bands> left;
    TY_UNROLLED for (int band = 0; band < Bands; ++band) { left[band] = tile.weights(band, slice); }
    TY_UNROLLED for (unsigned chunk = 0; chunk < Width / 8; chunk += 2) {
      const auto right =
          ptx::load_transposed(values.at((16 * slice) + (lane % 16), chunk + (lane / 16)));
      TY_UNROLLED for (int band = 0; band < Bands; ++band) {
        ptx::mma<T>(tile.sums[band][chunk], left[band], {right[0], right[1]});
        ptx::mma<T>(tile.sums[band][chunk + 1], left[band], {right[2], right[3]});
      }
    }
  }
}

template <class T, int Width>
__global__ __launch_bounds__(threads, 2) void attend(const __grid_constant__ AttentionJob job) {
  using Rows = Shelf<Width, threads>;
  constexpr int step_keys = tile_keys<Width>;
  constexpr int block_rows = tile_rows<Width>;
  const Rows queries{ptx::requested_shared()};
  const Rows keys{queries.at(block_rows, 0)};
  const Rows values{keys.at(step_keys, 0)};
  const unsigned warp_row = uniform_warp() * (block_rows / warps);
  const auto place = [&] { return Place(job, block_rows, blockIdx.x); };
  const Place start = place();
  const std::byte* const first_key =
      job.k_line.first +
      (2 * (AttentionJob::key_in(job.k, start.set, 0) + Rows::own_column(job.width)));
  const std::byte* const first_value =
      job.v_line.first +
      (2 * (AttentionJob::key_in(job.v, start.set, 0) + Rows::own_column(job.value_width)));
  ptx::await_turn();
  job.check_lengths();

  const Sight sight(job, start, block_rows, warp_row);
  const int end = sight.end;
  const auto fetch_tile = [&](Rows shelf, const std::byte* source, std::int64_t stride, int first) {
    if (first < end) {
      shelf.template fill<step_keys>(
          [&](int key) { return source + (2 * stride * std::min(first + key, end - 1)); });
    }
  };
  fetch_tile(keys, first_key, job.k.row, 0);
  start.fetch_queries<T, block_rows>(job, queries, 0);

  WarpTile<T, Width, step_keys, warp_bands<Width>> tile;
  TY_KEEP_LOOP for (int first = 0; first < end; first += step_keys) {
    ptx::await_copies<0>();
    __syncthreads();
    fetch_tile(values, first_value, job.v.row, first);
    score(tile, {queries.at(warp_row, 0)}, keys);
    ptx::await_copies<0>();
    __syncthreads();
    fetch_tile(keys, first_key, job.k.row, first + step_keys);
    tile.weigh(job, place, sight, first);
    tile.shrink_sums();
    add_values(tile, values);
  }
  ptx::await_copies<0>();
  tile.finish(job, place(), warp_row);
}

}  // namespace

void attend_in_tiles(const sdk::Call& call, const AttentionJob& job) {
  visit_cache<64, 128, 256>(job, [&]<class T, int Width>() {
    launch(call, attend<T, Width>,
           {.blocks = job.sets() * sdk::ceil_div(job.rows(), tile_rows<Width>),
            .threads_x = warp_lanes,
            .threads_y = warps,
            .shared_bytes = std::size_t{tile_rows<Width> + (2 * tile_keys<Width>)} *
                            Shelf<Width, threads>::row_bytes},
           job);
  });
}

}  // namespace tensoryard::cuda
