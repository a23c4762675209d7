// What the kernels of `attention` on many rows share: a warp's scores and sums, which stay in
// registers, where the layout of one product's sums is that of the next one's left side.
#pragma once

#include "device/attention.cuh"

namespace tensoryard::cuda {

/// Rows in shared memory, which `Threads` neighbouring threads fill. A spare chunk after each puts
/// eight neighbours on different banks.
template <int Width, unsigned Threads>
struct Shelf {
  static constexpr int chunks = Width / chunk_length, row_bytes = 16 * (chunks + 1);
  std::byte* first;

  TY_DEVICE static unsigned thread() {
    return ((threadIdx.y * warp_lanes) + threadIdx.x) % Threads;
  }

  [[nodiscard]] TY_DEVICE std::byte* at(unsigned row, unsigned chunk) const {
    return first + (row * row_bytes) + (16 * chunk);
  }

  /// Where in a row this thread copies from. Past the row's end it repeats the last chunk.
  TY_DEVICE static std::int64_t own_column(std::int64_t width) {
    return std::min<std::int64_t>(chunk_length * (thread() % chunks), width - chunk_length);
  }

  /// Starts to copy rows, for which source(row) gives the address of `own_column`.
  template <int Count>
  TY_DEVICE void fill(auto source) const {
    TY_UNROLLED for (unsigned turn = 0; turn < Count * chunks / Threads; ++turn) {
      const unsigned row = (turn * (Threads / chunks)) + (thread() / chunks);
      ptx::start_copy(at(row, thread() % chunks), source(row));
    }
  }

  /// Rounds rows of any float to T, and pads them with zeros. What T cannot hold becomes NaN.
  template <class T, int Count>
  TY_DEVICE void round_in(auto line_of, std::int64_t width) const {
    constexpr unsigned together = 2;
    TY_KEEP_LOOP for (unsigned start = thread(); start < Count * chunks;
                      start += together * Threads) {
      std::array<Floats::Raw, together> raw;
      TY_UNROLLED for (unsigned turn = 0; turn < together; ++turn) {
        const unsigned item = start + (turn * Threads);
        raw[turn] = fetch<Floats>(line_of(item / chunks),
                                  Piece::at(std::int64_t{chunk_length} * (item % chunks), width));
      }
      TY_UNROLLED for (unsigned turn = 0; turn < together; ++turn) {
        const unsigned item = start + (turn * Threads);
        Chunk<float> values = widen<float, Floats>(raw[turn], line_of(0).dtype);
        TY_UNROLLED for (float& value : values) {
          value =
              fabsf(value) <= (std::is_same_v<T, Float16> ? 65504.0F : 0x1.fep127F) ? value : NAN;
        }
        *reinterpret_cast<Vector<std::uint32_t, 4>*>(at(item / chunks, item % chunks)) =
            narrow_to<T, Vector<std::uint32_t, 4>>(values);
      }
    }
  }

  /// The left side of a product: 16 rows from `row` on, by the 16 columns from 16·`slice` on.
  [[nodiscard]] TY_DEVICE std::array<std::uint32_t, 4> left(unsigned row, unsigned slice) const {
    return ptx::load_matrices(at(row + (threadIdx.x % 16), (2 * slice) + (threadIdx.x / 16)));
  }
};

/// The rows that a block takes at once. Finding them again where they are needed spares the loops
/// their registers.
struct Place {
  /// The shuffle keeps the compiler from sharing the work among Places.
  TY_DEVICE Place(const AttentionJob& job, int block_rows, unsigned index)
      : last_row(static_cast<int>(job.rows()) - 1) {
    const unsigned blocks = (last_row / block_rows) + 1;
    const unsigned block = uniform(index);
    const auto heads = static_cast<unsigned>(job.heads);
    set = {block / blocks / heads, block / blocks % heads};
    first_row =
        static_cast<int>((blocks - 1 - (block % blocks)) * block_rows);  // the longest first
  }

  [[nodiscard]] TY_DEVICE int row_at(unsigned row) const {
    return std::min(first_row + static_cast<int>(row), last_row);
  }

  /// Starts to bring `Count` rows of q, from `first` on, as T.
  template <class T, int Count, int Width, unsigned Threads>
  TY_DEVICE void fetch_queries(const AttentionJob& job, Shelf<Width, Threads> shelf,
                               unsigned first) const {
    const auto query_at = [&](unsigned row) {
      return job.q_line.moved(job.row_in(job.q, set, row_at(first + row)));
    };
    if (job.copies_q) {
      shelf.template fill<Count>(
          [&](unsigned row) { return query_at(row).first + (2 * shelf.own_column(Width)); });
    } else {
      shelf.template round_in<T, Count>(query_at, job.width);
    }
  }

  sdk::Attention::Set set;
  int first_row, last_row;
};

/// The keys that a place may see, for the warp whose rows start at `warp_row` of the place's.
struct Sight {
  TY_DEVICE Sight(const AttentionJob& job, const Place& place, int block_rows, unsigned warp_row)
      : warp_row(warp_row),
        length(uniform(static_cast<int>(job.length_of(place.set)))),
        end(std::max(static_cast<int>(job.seen_by(place.row_at(block_rows - 1), length)), 0)),
        seen_by_all(
            static_cast<int>(job.mask_line ? 0 : job.seen_by(place.row_at(warp_row), length))) {}

  unsigned warp_row;
  int length, end, seen_by_all;
};

/// `Bands` of 16 rows by `Keys` keys. A lane holds two rows of each band: those numbered
/// `2 * band + half` here.
template <class T, int Width, int Keys, int Bands>
class WarpTile {
 public:
  static constexpr int own_rows = 2 * Bands;
  template <int Columns>
  using Sums = std::array<std::array<std::array<float, 4>, Columns / 8>, Bands>;

  TY_DEVICE WarpTile() { peaks_.fill(float{no_peak}); }

  /// Turns the scores of the keys from `first` on, which may be negative, into weights. `place`
  /// gives the block's Place.
  TY_DEVICE void weigh(const AttentionJob& job, auto place, const Sight& sight, int first) {
    const bool is_plain = first >= 0 && first + Keys <= sight.seen_by_all;
    if (!is_plain) {
      hide(job, place(), sight, first);
    }
    exponentiate(is_plain ? job.scale * log2_e : log2_e);
  }

  /// Brings the sums to the peaks that `weigh` found.
  TY_DEVICE void shrink_sums() {
    TY_UNROLLED for (int own = 0; own < own_rows; ++own) {
      TY_UNROLLED for (auto& four : sums[own / 2]) {
        four[2 * (own % 2)] *= shrinks_[own];
        four[(2 * (own % 2)) + 1] *= shrinks_[own];
      }
    }
  }

  /// The weights of the 16 keys from 16·`slice` on, as the left side of a product.
  [[nodiscard]] TY_DEVICE std::array<std::uint32_t, 4> weights(int band, int slice) const {
    std::array<std::uint32_t, 4> left;
    TY_UNROLLED for (int at = 0; at < 4; ++at) {
      const auto& four = scores[band][(2 * slice) + (at / 2)];
      left[at] = narrow_pair<T>(four[2 * (at % 2)], four[(2 * (at % 2)) + 1]);
    }
    return left;
  }

  /// Writes the warp's rows. A product lets a hidden NaN in, by a weight of 0, and q may not have
  /// fitted. So rows that are not finite are done again in f32.
  TY_DEVICE void finish(const AttentionJob& job, const Place& place, unsigned warp_row) const {
    bool is_finite = true;
    TY_UNROLLED for (int own = 0; own < own_rows; ++own) {
      const int row = place.first_row + static_cast<int>(warp_row) + row_of(own);
      is_finite &= write(
          own,
          job.result_line.moved(job.row_in(job.result, place.set, std::min(row, place.last_row))),
          row <= place.last_row ? static_cast<int>(job.value_width) : 0);
    }
    if (__any_sync(whole_warp, is_finite ? 0 : 1) != 0) {
      __syncwarp();
      TY_KEEP_LOOP for (std::int64_t row = place.first_row + warp_row;
                        row <= place.row_at(warp_row + (16 * Bands) - 1); ++row) {
        CarefulRow<T> careful(job, place.set, row);
        careful.attend(0);
        careful.write(0);
      }
    }
  }

  Sums<Keys> scores{};
  Sums<Width> sums{};

 private:
  TY_DEVICE static int row_of(int own) { return (8 * own) + static_cast<int>(threadIdx.x / 4); }

  TY_DEVICE static int first_key() { return 2 * static_cast<int>(threadIdx.x % 4); }

  /// Calls change(score, key) for each of a row's scores. Keys count from the lane's first.
  TY_DEVICE void each_score(int own, auto change) {
    TY_UNROLLED for (int at = 0; at < Keys / 4; ++at) {
      change(scores[own / 2][at / 2][(2 * (own % 2)) + (at % 2)], (8 * (at / 2)) + (at % 2));
    }
  }

  /// Scales and masks the scores.
  TY_DEVICE void hide(const AttentionJob& job, const Place& place, const Sight& sight, int first) {
    TY_UNROLLED for (int own = 0; own < own_rows; ++own) {
      const int row = place.row_at(sight.warp_row + row_of(own));
      const auto seen =
          static_cast<unsigned>(std::max<std::int64_t>(job.seen_by(row, sight.length), 0));
      const auto is_seen = [&](int key) {
        return static_cast<unsigned>(first + first_key() + key) < seen;
      };
      each_score(own, [&](float& score, int key) {
        score = is_seen(key) ? score * job.scale : -INFINITY;
      });
      if (job.mask_line) {
        const Line line = job.mask_line.moved(job.row_in(job.mask, place.set, row) +
                                              ((first + first_key()) * job.mask.column));
        AttentionJob::Masks::with(line.dtype, [&]<class Mask>() {
          const auto* given = reinterpret_cast<const stored::Bits<Mask>*>(line.first);
          each_score(own, [&](float& score, int key) {
            ptx::keep(given);  // or each key's offset would be kept for the next row
            score = is_seen(key) ? AttentionJob::masked(score, sdk::bits_as<Mask>(*given)) : score;
            given += (key % 2 == 0 ? 1 : 7) * line.step;
          });
        });
      }
    }
  }

  /// A score times `factor`, which is positive, is a power of two.
  TY_DEVICE void exponentiate(float factor) {
    TY_UNROLLED for (int own = 0; own < own_rows; ++own) {
      float peak = -INFINITY;
      each_score(own, [&](float score, int /*key*/) { peak = fmaxf(peak, score); });
      peak = fmaxf(peak, __shfl_xor_sync(whole_warp, peak, 1));
      peak = fmaxf(fmaxf(peak, __shfl_xor_sync(whole_warp, peak, 2)) * factor, peaks_[own]);
      shrinks_[own] = ptx::exp2(std::exchange(peaks_[own], peak) - peak);
      totals_[own] *= shrinks_[own];
      each_score(own, [&](float& score, int /*key*/) {
        score = ptx::exp2(fmaf(score, factor, -peak));
        totals_[own] += score;
      });
    }
  }

  /// Writes `width` columns of a row. False if some of this lane's values are not finite.
  [[nodiscard]] TY_DEVICE bool write(int own, const Line& target, int width) const {
    float total = totals_[own] + __shfl_xor_sync(whole_warp, totals_[own], 1);
    total += __shfl_xor_sync(whole_warp, total, 2);
    const float factor = total == 0 ? 0 : ptx::reciprocal(total);
    float flaws = 0 * total;
    Floats::with(target.dtype, [&]<class Result>() {
      TY_UNROLLED for (int chunk = 0; chunk < Width / 8; ++chunk) {
        const float first = sums[own / 2][chunk][2 * (own % 2)] * factor;
        const float second = sums[own / 2][chunk][(2 * (own % 2)) + 1] * factor;
        flaws = fmaf(first + second, 0, flaws);
        const unsigned pair = (4 * chunk) + (threadIdx.x % 4);
        if (chunk * chunk_length >= width) {
          continue;
        }
        if constexpr (std::is_same_v<Result, float>) {
          reinterpret_cast<Vector<float, 2>*>(target.first)[pair] = {{first, second}};
        } else {
          reinterpret_cast<std::uint32_t*>(target.first)[pair] = narrow_pair<Result>(first, second);
        }
      }
    });
    return flaws == 0;
  }

  std::array<float, own_rows> peaks_, shrinks_{}, totals_{};
};

}  // namespace tensoryard::cuda
