// What the kernels of `attention` share, and the way that one warp takes a few rows.
//
// The warp is a few teams of lanes. A team takes one key at a time, with its columns spread over
// the lanes, and keeps each row's peak score, total weight and sums in registers. Everything is
// f32.
#pragma once

#include <tensoryard/formats/q8_0.hpp>
#include <tensoryard/sdk/attention.hpp>

#include "device/faults.cuh"

namespace tensoryard::cuda {

inline constexpr float log2_e = 1.44269504F;
/// Below any score, but finite, so that a row with none yet subtracts it without making a NaN.
inline constexpr float no_peak = -3.4028235e38F;

struct AttentionJob : sdk::Attention {
  explicit AttentionJob(const sdk::Call& call)
      : Attention(of(call)),
        result_line(Line::of(call.result(), result.column)),
        q_line(Line::of(call.operand(0), q.column)),
        k_line(Line::of(call.operand(1), k.column)),
        v_line(Line::of(call.operand(2), v.column)),
        mask_line(Line::of(call.operand(3), mask.column)),
        lengths_line(Line::of(call.operand(4), lengths.batch)),
        scale(static_cast<float>(call.option(1).real)) {}

  [[nodiscard]] TY_DEVICE std::int64_t given_length(std::int64_t batch) const {
    return lengths_line ? read<std::int64_t, Integers>(lengths_line.moved(lengths.offset), batch)
                        : keys;
  }

  /// A bad one counts as 0.
  [[nodiscard]] TY_DEVICE std::int64_t length_of(Set set) const {
    const std::int64_t given = given_length(set.batch);
    return given >= 0 && given <= keys ? given : 0;
  }

  /// The launch's first thread reports the first bad length.
  TY_DEVICE void check_lengths() const {
    const bool checks = lengths_line && (blockIdx.x | blockIdx.y | threadIdx.x | threadIdx.y) == 0;
    TY_KEEP_LOOP for (std::int64_t batch = 0; checks && batch < batches; ++batch) {
      if (const std::int64_t given = given_length(batch); given < 0 || given > keys) {
        if (claim(ticket)) {
          report(ticket, Fault::bad_id, batch, given, keys + 1);
        }
        return;
      }
    }
  }

  using Masks = Floats::With<Bool>;

  template <class Mask>
  TY_DEVICE static float masked(float score, Mask given) {
    const auto value = convert<float>(given);
    return std::is_same_v<Mask, Bool> ? (value != 0 ? score : -INFINITY) : score + value;
  }

  /// `row` is the mask's offset for the row.
  [[nodiscard]] TY_DEVICE float masked(float score, std::int64_t row, std::int64_t key) const {
    Masks::with(mask_line.dtype, [&]<class Mask>() {
      score =
          masked(score, reinterpret_cast<const Mask*>(mask_line.first)[row + (key * mask.column)]);
    });
    return score;
  }

  /// One part of a row's keys.
  struct Share {
    Set set;
    std::int64_t row, part;
  };

  /// Writes a piece of a share's sums: to the result if there is one part, and to its state if not.
  TY_DEVICE void leave(const Share& share, Piece piece, Chunk<float> sums, float peak,
                       float total) const {
    if (parts == 1) {
      const float factor = total == 0 ? 0 : ptx::reciprocal(total);
      TY_UNROLLED for (float& sum : sums) { sum *= factor; }
      store<Floats>(result_line.moved(row_in(result, share.set, share.row)), piece, sums);
      return;
    }
    const std::int64_t line = (((share.set.batch * heads) + share.set.head) * rows()) + share.row;
    float* const state = states + (((line * parts) + share.part) * (value_width + 2));
    store<Among<float>>({reinterpret_cast<std::byte*>(state), 1, f32, sizeof(float)}, piece, sums);
    if (piece.column == 0) {
      state[value_width] = peak;
      state[value_width + 1] = total;
    }
  }

  /// What tensor cores take both heads as.
  [[nodiscard]] std::int64_t padded_width() const {
    return static_cast<std::int64_t>(
        std::bit_ceil<std::uint64_t>(std::max({width, value_width, std::int64_t{64}})));
  }

  Line result_line, q_line, k_line, v_line, mask_line, lengths_line;
  float scale;
  FaultTicket ticket{};
  int team_lanes = warp_lanes;
  bool copies_q = false;  ///< a tile takes q as it lies
  std::int64_t parts = 1;
  float* states = nullptr;  ///< for each row and part: its sums, its peak and its total
};

/// Reads k or v, in any float or q8_0.
struct AnyCache {
  TY_DEVICE static Chunk<float> load_chunk(const Line& line, std::int64_t first, Piece piece) {
    if (line.dtype != q8_0) {
      return load<float, Floats>(line.moved(first), piece);
    }
    Chunk<float> values{};
    if (piece.count > 0) {
      const auto& block =
          reinterpret_cast<const formats::Q80*>(line.first)[(first + piece.column) / 32];
      const auto* const codes =
          reinterpret_cast<const std::uint16_t*>(&block.codes[piece.column % 32]);
      TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
        values[at] = static_cast<float>(static_cast<std::int8_t>(codes[at / 2] >> (8 * (at % 2)))) *
                     convert<float>(block.unit);
      }
    }
    return values;
  }
};

template <class T>
struct AlignedCache {
  TY_DEVICE static Chunk<float> load_chunk(const Line& line, std::int64_t first, Piece piece) {
    return load<float, Aligned<Among<T>>>(
        {line.first + (first * sizeof(T)), 1, line.dtype, sizeof(T)}, piece);
  }
};

/// `Turns` chunks of each of `Count` rows to a lane, and `Together` keys to a team at a time.
template <class Cache, int Count, int Turns, int Together>
class WarpRows {
 public:
  TY_DEVICE WarpRows(const AttentionJob& job, sdk::Attention::Set set, std::int64_t first_row)
      : job_(job), set_(set), first_row_(first_row), length_(job.length_of(set)) {}

  /// Takes one of the job's parts of the keys, and leaves the warp's sums in its first team. The
  /// parts take turns of `span` keys, or else have one turn each.
  TY_DEVICE void attend(std::int64_t part, std::int64_t span = 0) {
    std::array<std::array<Chunk<float>, Turns>, Count> own;
    std::array<std::int64_t, Count> seen;
    TY_UNROLLED for (int row = 0; row < Count; ++row) {
      seen[row] = job_.seen_by(row_at(row), length_);
      peaks_[row] = no_peak;
      TY_UNROLLED for (int turn = 0; turn < Turns; ++turn) {
        own[row][turn] = load<float, Floats>(
            job_.q_line.moved(job_.row_in(job_.q, set_, row_at(row))), piece_at(turn, job_.width));
      }
    }
    const int teams = warp_lanes / job_.team_lanes;
    if (span == 0) {
      span = sdk::round_up(sdk::ceil_div(length_, job_.parts), teams * Together);
    }
    const std::int64_t end = seen[Count - 1];
    TY_KEEP_LOOP for (std::int64_t start = part * span, left = span; start < end;) {
      const std::int64_t first = start + (threadIdx.x / job_.team_lanes);
      Keys keys;
      Keys values;
      TY_UNROLLED for (int at = 0; at < Together * Turns; ++at) {
        const std::int64_t key = std::min(first + (at / Turns * teams), end - 1);
        keys[at] = Cache::load_chunk(job_.k_line, AttentionJob::key_in(job_.k, set_, key),
                                     piece_at(at % Turns, job_.width));
        values[at] = Cache::load_chunk(job_.v_line, AttentionJob::key_in(job_.v, set_, key),
                                       piece_at(at % Turns, job_.value_width));
      }
      TY_UNROLLED for (int row = 0; row < Count; ++row) {
        if (first_row_ + row < job_.rows()) {
          std::array<float, Together> scores = scores_of(own[row], keys);
          TY_UNROLLED for (int at = 0; at < Together; ++at) {
            const std::int64_t key = first + (at * teams);
            scores[at] = key < seen[row] ? scores[at] * job_.scale : -INFINITY;
            if (job_.mask_line && key < seen[row]) {
              scores[at] = job_.masked(scores[at], job_.row_in(job_.mask, set_, row_at(row)), key);
            }
          }
          add(row, scores, values);
        }
      }
      start += teams * Together;
      left -= teams * Together;
      if (left == 0) {
        start += (job_.parts - 1) * span;
        left = span;
      }
    }
    merge_teams();
  }

  TY_DEVICE void write(std::int64_t part) const {
    TY_UNROLLED for (int at = 0; at < Count * Turns; ++at) {
      const int row = at / Turns;
      if (first_row_ + row < job_.rows() && threadIdx.x < static_cast<unsigned>(job_.team_lanes)) {
        job_.leave({set_, row_at(row), part}, piece_at(at % Turns, job_.value_width),
                   sums_[row][at % Turns], peaks_[row], totals_[row]);
      }
    }
  }

 private:
  using Keys = std::array<Chunk<float>, std::size_t{Together} * Turns>;

  [[nodiscard]] TY_DEVICE std::int64_t row_at(int row) const {
    return std::min(first_row_ + row, job_.rows() - 1);
  }

  [[nodiscard]] TY_DEVICE Piece piece_at(int turn, std::int64_t width) const {
    return Piece::at(chunk_length * ((turn * warp_lanes) + (threadIdx.x & (job_.team_lanes - 1))),
                     width);
  }

  [[nodiscard]] TY_DEVICE std::array<float, Together> scores_of(
      const std::array<Chunk<float>, Turns>& query, const Keys& keys) const {
    std::array<float, Together> scores{};
    TY_UNROLLED for (int at = 0; at < Together * Turns * chunk_length; ++at) {
      const int chunk = at / chunk_length;
      scores[chunk / Turns] = fmaf(query[chunk % Turns][at % chunk_length],
                                   keys[chunk][at % chunk_length], scores[chunk / Turns]);
    }
    TY_UNROLLED for (int distance = 1; distance < warp_lanes; distance *= 2) {
      if (distance < job_.team_lanes) {
        TY_UNROLLED for (float& score : scores) {
          score += __shfl_xor_sync(whole_warp, score, distance);
        }
      }
    }
    return scores;
  }

  /// Brings a row's sums to a higher peak.
  TY_DEVICE void raise(int row, float peak) {
    const float shrink = ptx::exp2((std::exchange(peaks_[row], peak) - peak) * log2_e);
    totals_[row] *= shrink;
    TY_UNROLLED for (int at = 0; at < Turns * chunk_length; ++at) {
      sums_[row][at / chunk_length][at % chunk_length] *= shrink;
    }
  }

  TY_DEVICE void add(int row, const std::array<float, Together>& scores, const Keys& values) {
    float peak = peaks_[row];
    TY_UNROLLED for (const float score : scores) { peak = fmaxf(peak, score); }
    raise(row, peak);
    TY_UNROLLED for (int key = 0; key < Together; ++key) {
      const float weight = ptx::exp2((scores[key] - peak) * log2_e);
      totals_[row] += weight;
      if (weight != 0) {  // or the value may be hidden, and NaN
        TY_UNROLLED for (int at = 0; at < Turns * chunk_length; ++at) {
          float& sum = sums_[row][at / chunk_length][at % chunk_length];
          sum = fmaf(weight, values[(key * Turns) + (at / chunk_length)][at % chunk_length], sum);
        }
      }
    }
  }

  /// With few keys, the later teams have had none.
  TY_DEVICE void merge_teams() {
    TY_KEEP_LOOP for (int distance = job_.team_lanes;
                      distance < warp_lanes && distance < length_ * job_.team_lanes;
                      distance *= 2) {
      TY_UNROLLED for (int row = 0; row < Count; ++row) {
        raise(row, fmaxf(peaks_[row], __shfl_xor_sync(whole_warp, peaks_[row], distance)));
        totals_[row] += __shfl_xor_sync(whole_warp, totals_[row], distance);
        TY_UNROLLED for (float& sum : sums_[row][0]) {
          sum += __shfl_xor_sync(whole_warp, sum, distance);
        }
      }
    }
  }

  const AttentionJob& job_;
  sdk::Attention::Set set_;
  std::int64_t first_row_, length_;
  std::array<float, Count> peaks_, totals_{};
  std::array<std::array<Chunk<float>, Turns>, Count> sums_{};
};

/// For a row that came out of the tensor cores as not finite.
template <class T>
using CarefulRow = WarpRows<AlignedCache<T>, 1, 1, 1>;

/// Calls visit.operator()<T, Width>() for a job whose cache the tensor cores can take.
template <int... Widths>
void visit_cache(const AttentionJob& job, auto visit) {
  sdk::Types<Bfloat16, Float16>::each([&]<class T>() {
    ((job.k_line.dtype == sdk::dtype_of<T> && job.padded_width() == Widths
          ? visit.template operator()<T, Widths>()
          : void()),
     ...);
  });
}

/// False, with nothing done, if the GPU or the cache's layout does not allow it.
bool attend_in_boxes(const sdk::Call& call, const AttentionJob& job);
void attend_in_tiles(const sdk::Call& call, const AttentionJob& job);
void attend_in_steps(const sdk::Call& call, const AttentionJob& job);
/// The most parts that the last of these has use for.
std::int64_t parts_in_steps(const AttentionJob& job, int processors);

}  // namespace tensoryard::cuda
