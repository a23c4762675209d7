// attention by `mma`, for few rows and a 16-bit cache. Heads are padded to 64 or 128.
//
// The time goes into reading the cache, so a warp reads 16 keys at a time straight into the
// registers that `mma` wants them in. Columns may come in any order, as long as both sides agree,
// so each lane takes whole chunks. A block has 8 rows of q. The instruction's other 8 rows take
// what rounding to 16 bits leaves of each query and weight, which keeps nearly all of f32's digits.
//
// The job's parts, and a block's warps, take the keys in turns. So a warp knows its first keys
// without the length, and fetches them while the kernel before it still runs.
#include "device/attention.cuh"

namespace tensoryard::cuda {
namespace {

constexpr int warps = 4, resident_blocks = 2;
constexpr int block_rows = 8, step_keys = 16, block_keys = warps * step_keys;

using Words = std::array<std::uint32_t, 4>;

/// The left side of a product, with four values of a row in its first half and their rests below.
template <class T>
TY_DEVICE Words with_rests(const std::array<float, 4>& values) {
  Words left;
  TY_UNROLLED for (std::size_t at = 0; at < 4; at += 2) {
    left[at] = narrow_pair<T>(values[at], values[at + 1]);
    const auto rounded = sdk::bits_as<std::array<T, 2>>(left[at]);
    left[at + 1] = narrow_pair<T>(values[at] - convert<float>(rounded[0]),
                                  values[at + 1] - convert<float>(rounded[1]));
  }
  return left;
}

/// What a warp has found for a row. The gap spreads the rows over the banks.
template <int Width>
struct alignas(16) State {
  std::array<Chunk<float>, Width / chunk_length> sums;
  float peak, total;
};

/// A set's keys or values.
struct Cache {
  TY_DEVICE Cache(const Line& line, const sdk::Attention::Axes& axes, sdk::Attention::Set set,
                  std::int64_t width)
      : first(line.first + (2 * AttentionJob::key_in(axes, set, 0))),
        pitch(2 * axes.row),
        last_chunk(static_cast<unsigned>(width / chunk_length) - 1) {}

  /// Past a row's end, it repeats the last chunk.
  [[nodiscard]] TY_DEVICE const std::byte* at(int key, unsigned chunk) const {
    return first + (key * pitch) + (16 * std::min(chunk, last_chunk));
  }

  const std::byte* first;
  std::int64_t pitch;
  unsigned last_chunk;
};

/// Lane 4g + t works on row g.
template <class T, int Width>
class WarpKeys {
 public:
  TY_DEVICE WarpKeys(const AttentionJob& job, const Line& query) : job_(job) {
    TY_UNROLLED for (unsigned turn = 0; turn < Width / 32; ++turn) {
      const auto halves = sdk::bits_as<std::array<std::array<float, 4>, 2>>(load<float, Floats>(
          query, Piece::at(std::int64_t{chunk_length} * ((4 * turn) + t()), job.width)));
      queries_[turn] = {with_rests<T>(halves[0]), with_rests<T>(halves[1])};
    }
  }

  /// Takes the keys from `first` on. Those from `end` on are not read; the row sees `seen`.
  TY_DEVICE void step(const Cache& k, const Cache& v, int first, int end, int seen,
                      std::int64_t mask_row) {
    std::array<std::array<Words, Width / 32>, 2> keys;
    std::array<std::array<Words, 4>, Width / 64> values;
    TY_UNROLLED for (int at = 0; at < Width / 16; ++at) {
      const int key = first + (8 * (at / (Width / 32))) + static_cast<int>(g());
      keys[at / (Width / 32)][at % (Width / 32)] =
          ptx::load_once<16>(k.at(std::min(key, end - 1), (4 * (at % (Width / 32))) + t()));
    }
    TY_UNROLLED for (int at = 0; at < Width / 16; ++at) {
      values[at / 4][at % 4] = ptx::load_once<16>(
          v.at(std::min(first + own_key(at % 4), end - 1), (8 * (at / 4)) + g()));
    }
    std::array<float, 4> scores = scores_of(keys);
    TY_UNROLLED for (int at = 0; at < 4; ++at) {
      const int key = first + own_key(at);
      scores[at] = key < seen ? scores[at] * job_.scale : -INFINITY;
      if (job_.mask_line && key < seen) {
        scores[at] = job_.masked(scores[at], mask_row, key);
      }
    }
    add(with_rests<T>(weights_of(scores)), values);
  }

  TY_DEVICE void leave(State<Width>& state) const {
    float total = total_ + __shfl_xor_sync(whole_warp, total_, 1);
    total += __shfl_xor_sync(whole_warp, total, 2);
    if (t() == 0) {
      state.peak = peak_;
      state.total = total;
    }
    TY_UNROLLED for (int at = 0; at < Width / 4; ++at) {
      const auto& four = sums_[at / 16][at % 8];
      const int half = at / 8 % 2;
      state.sums[(at / 16 * 8) + (2 * t()) + half][at % 8] = four[half] + four[2 + half];
    }
  }

 private:
  TY_DEVICE static unsigned g() { return threadIdx.x / 4; }
  TY_DEVICE static unsigned t() { return threadIdx.x % 4; }
  /// A lane has the scores, and some of the values, of four keys of a step.
  TY_DEVICE static int own_key(int at) {
    return (at / 2 * 8) + static_cast<int>(2 * t()) + (at % 2);
  }

  [[nodiscard]] TY_DEVICE std::array<float, 4> scores_of(const auto& keys) const {
    std::array<std::array<float, 4>, 2> dots{};
    TY_UNROLLED for (int at = 0; at < Width / 8; ++at) {
      const Words& key = keys[at % 2][at / 4];
      const std::size_t half = at / 2 % 2;
      ptx::mma<T>(dots[at % 2], queries_[at / 4][half], {key[2 * half], key[(2 * half) + 1]});
    }
    return {dots[0][0] + dots[0][2], dots[0][1] + dots[0][3], dots[1][0] + dots[1][2],
            dots[1][1] + dots[1][3]};
  }

  TY_DEVICE std::array<float, 4> weights_of(std::array<float, 4> scores) {
    float peak = fmaxf(fmaxf(scores[0], scores[1]), fmaxf(scores[2], scores[3]));
    peak = fmaxf(peak, __shfl_xor_sync(whole_warp, peak, 1));
    peak = fmaxf(fmaxf(peak, __shfl_xor_sync(whole_warp, peak, 2)), peak_);
    const float shrink = ptx::exp2((std::exchange(peak_, peak) - peak) * log2_e);
    total_ *= shrink;
    TY_UNROLLED for (int at = 0; at < Width / 2; ++at) {
      sums_[at / 32][at / 4 % 8][at % 4] *= shrink;
    }
    TY_UNROLLED for (float& score : scores) {
      score = ptx::exp2((score - peak) * log2_e);
      total_ += score;
    }
    return scores;
  }

  /// Each product takes one column of every chunk.
  TY_DEVICE void add(const Words& weights, const auto& values) {
    TY_UNROLLED for (int at = 0; at < Width / 8; ++at) {
      const auto column_of = [&](int key) {
        return __byte_perm(values[at / 8][key][at % 8 / 2], values[at / 8][key + 1][at % 8 / 2],
                           at % 2 == 0 ? 0x5410 : 0x7632);
      };
      ptx::mma<T>(sums_[at / 8][at % 8], weights, {column_of(0), column_of(2)});
    }
  }

  const AttentionJob& job_;
  std::array<std::array<Words, 2>, Width / 32> queries_;
  std::array<Chunk<std::array<float, 4>>, Width / 64> sums_{};
  float peak_ = no_peak, total_ = 0;
};

/// Adds up the warps' states of a row, by one warp. False, with nothing written, if it is not
/// finite.
template <int Width>
TY_DEVICE bool write_row(const AttentionJob& job, const std::array<State<Width>, warps>& states,
                         const AttentionJob::Share& share) {
  const unsigned chunk = threadIdx.x % (Width / chunk_length);
  float peak = no_peak;
  TY_UNROLLED for (const State<Width>& state : states) { peak = fmaxf(peak, state.peak); }
  Chunk<float> sums{};
  float total = 0;
  TY_UNROLLED for (const State<Width>& state : states) {
    const float shrink = ptx::exp2((state.peak - peak) * log2_e);
    total = fmaf(shrink, state.total, total);
    TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
      sums[at] = fmaf(shrink, state.sums[chunk][at], sums[at]);
    }
  }
  float flaws = 0 * total;
  TY_UNROLLED for (const float sum : sums) { flaws = fmaf(sum, 0, flaws); }
  if (__any_sync(whole_warp, flaws == 0 ? 0 : 1) != 0) {
    return false;
  }
  job.leave(share, Piece::at(std::int64_t{chunk_length} * threadIdx.x, job.value_width), sums, peak,
            total);
  return true;
}

template <class T, int Width>
__global__ __launch_bounds__(warps* warp_lanes, resident_blocks) void attend(
    const __grid_constant__ AttentionJob job) {
  const unsigned warp = uniform_warp();
  const unsigned part = blockIdx.y;
  const auto rows = static_cast<unsigned>(job.rows());
  const unsigned bands = ((rows - 1) / block_rows) + 1;
  const unsigned set_index = blockIdx.x / bands;
  const unsigned first_row = blockIdx.x % bands * block_rows;
  const unsigned last_row = std::min(first_row + block_rows, rows) - 1;
  const unsigned own_row = std::min(first_row + (threadIdx.x / 4), last_row);
  const auto heads = static_cast<unsigned>(job.heads);
  const sdk::Attention::Set set{set_index / heads, set_index % heads};
  const Cache k(job.k_line, job.k, set, job.width);
  const Cache v(job.v_line, job.v, set, job.value_width);
  const auto start = static_cast<int>((part * block_keys) + (warp * step_keys));
  const auto stride = static_cast<int>(gridDim.y * block_keys);
  const auto prefetch = [&](int first, std::int64_t end) {
    if (const int key = first + static_cast<int>(threadIdx.x / 2); key < end) {
      ptx::prefetch(k.at(key, 8 * (threadIdx.x % 2)));
      ptx::prefetch(v.at(key, 8 * (threadIdx.x % 2)));
    }
  };
  prefetch(start, job.keys);
  ptx::await_turn();
  job.check_lengths();

  const std::int64_t length = job.length_of(set);
  WarpKeys<T, Width> keys(job, job.q_line.moved(job.row_in(job.q, set, own_row)));
  const auto end = static_cast<int>(job.seen_by(last_row, length));
  const auto seen = static_cast<int>(job.seen_by(own_row, length));
  const std::int64_t mask_row = job.row_in(job.mask, set, own_row);
  TY_KEEP_LOOP for (int first = start; first < end; first += stride) {
    prefetch(first + stride, end);
    keys.step(k, v, first, end, seen, mask_row);
  }
  auto& states = ptx::shared<std::array<std::array<State<Width>, warps>, block_rows>>();
  keys.leave(states[threadIdx.x / 4][warp]);
  __syncthreads();
  TY_KEEP_LOOP for (unsigned row = first_row + warp; row <= last_row; row += warps) {
    // A product lets a hidden NaN in, by a weight of 0, and q may not have fitted.
    if (!write_row(job, states[row - first_row], {set, row, part})) {
      CarefulRow<T> careful(job, set, row);
      careful.attend(part, block_keys);
      careful.write(part);
    }
  }
}

std::int64_t bands_of(const AttentionJob& job) {
  return job.sets() * sdk::ceil_div(job.rows(), block_rows);
}

}  // namespace

std::int64_t parts_in_steps(const AttentionJob& job, int processors) {
  return std::min(std::int64_t{resident_blocks} * processors / bands_of(job),
                  sdk::ceil_div(job.keys, block_keys));
}

void attend_in_steps(const sdk::Call& call, const AttentionJob& job) {
  visit_cache<64, 128>(job, [&]<class T, int Width>() {
    launch(call, attend<T, Width>,
           {.blocks = bands_of(job),
            .threads_x = warp_lanes,
            .threads_y = warps,
            .layers = static_cast<int>(job.parts)},
           job);
  });
}

}  // namespace tensoryard::cuda
