// A panel holds a row in each lane of a pair of vectors. Scores are then keys times the panel of
// queries, and the result is values times the panel of weights: one product serves both, with k and
// v as the side that is broadcast. So neither is transposed, and the softmax never crosses lanes.
//
// The product's words are floats or, for bf16 operands on a CPU that multiplies them, pairs of
// bf16.
#include "tuned/simd/attention.hpp"
#include "tuned/simd/tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

using Set = sdk::Attention::Set;
constexpr int tile_lines = TY_AVX2 ? 4 : 8;

HWY_INLINE Pair line_at(const float* panel, int64_t line) {
  return {load(df, panel + (line * pair_length)), load(df, panel + (line * pair_length) + lanes)};
}

HWY_INLINE void set_line(float* panel, int64_t line, Pair values) {
  store(values.a, df, panel + (line * pair_length));
  store(values.b, df, panel + (line * pair_length) + lanes);
}

/// Line i of `sums` becomes itself times `keep`, or nothing if that is null, plus the sum over j of
/// left[i * across + j * along] times line j of `panel`.
template <bool InPairs>
void multiply(const float* left, int64_t across, int64_t along, int64_t lines, const float* panel,
              int64_t depth, const Pair* keep, float* sums) {
  for (int64_t first = 0; first < lines; first += tile_lines, left += tile_lines * across) {
    std::array<Pair, tile_lines> tile;
    unrolled<tile_lines>([&](auto line) TY_LAMBDA { tile[line] = both(hn::Zero(df)); });
    for (int64_t step = 0; step < depth; ++step) {
      const Pair right = line_at(panel, step);
      unrolled<tile_lines>([&](auto line) TY_LAMBDA {
        const float* const word = left + (line * across) + (step * along);
        if constexpr (!InPairs) {
          tile[line] = mul_add(both(splat(*word)), right, tile[line]);
        } else {
#if TY_AVX512
          add_bf16_products(tile[line], hn::BitCast(du, right.a), hn::BitCast(du, right.b),
                            reinterpret_cast<const std::byte*>(word));
#endif
        }
      });
    }
    unrolled<tile_lines>([&](auto line) TY_LAMBDA {
      set_line(
          sums, first + line,
          keep != nullptr ? mul_add(line_at(sums, first + line), *keep, tile[line]) : tile[line]);
    });
  }
}

/// Two vectors of finite floats as one of pairs of bf16.
HWY_INLINE Floats paired(Floats low, Floats high) {
  return hn::BitCast(df, hn::OrAnd(hn::ShiftRight<16>(nudge_to_bf16(low)), nudge_to_bf16(high),
                                   hn::Set(du, 0xffff0000)));
}

/// Where each part lies in the workspace, in floats.
struct Room {
  explicit Room(const AttentionCall& work)
      : key_pitch(ByRows::pitch(work.width)),
        value_pitch(ByRows::pitch(work.value_width)),
        panel_length((key_pitch + value_pitch + 2) * pair_length),
        values(tile_keys * key_pitch),
        scores(values + (tile_keys * value_pitch)),
        panels(scores + (tile_keys * pair_length)) {}

  int64_t key_pitch, value_pitch;
  int64_t panel_length;            // its queries, its sums, its peaks and its totals
  int64_t values, scores, panels;  // after the keys
};

template <bool InPairs>
class Task {
 public:
  Task(const AttentionCall& work, Set set, int64_t first_row, int64_t count, float* workspace)
      : work_(work),
        room_(work),
        set_(set),
        first_row_(first_row),
        end_row_(first_row + count),
        length_(work.length_of(set)),
        memory_(workspace) {}

  void run() {
    std::fill_n(memory_, room_.scores, 0.0F);
    each_panel([&](int64_t row, float* panel) { start(row, panel); });
    const int64_t end = work_.seen_by(end_row_ - 1, length_);
    for (int64_t key = 0; key < end; key += tile_keys) {
      const auto count = static_cast<int>(std::min<int64_t>(tile_keys, end - key));
      load_tile(key, count);
      each_panel([&](int64_t row, float* panel) { take_tile(row, panel, key, count); });
    }
    each_panel([&](int64_t row, float* panel) { finish(row, panel); });
  }

 private:
  static constexpr int per_word = InPairs ? 2 : 1;

  void each_panel(auto visit) {
    for (int64_t row = first_row_; row < end_row_; row += pair_length) {
      visit(row, memory_ + room_.panels + ((row - first_row_) / pair_length * room_.panel_length));
    }
  }

  [[nodiscard]] int rows_from(int64_t row) const {
    return static_cast<int>(std::min<int64_t>(pair_length, end_row_ - row));
  }
  [[nodiscard]] int64_t depth() const { return sdk::ceil_div(work_.width, per_word); }

  /// A row of q or k, as the product's words.
  void load_words(View view, int64_t first, int64_t step, float* words) const {
    if constexpr (InPairs) {
      convert({view.at(first), bf16, step}, {reinterpret_cast<std::byte*>(words), bf16},
              work_.width);
    } else {
      AttentionCall::widen(view, first, step, work_.width, words);
    }
  }

  void start(int64_t row, float* panel) const {
    std::fill_n(panel, room_.panel_length, 0.0F);
    set_line(panel, room_.key_pitch + room_.value_pitch, both(splat(no_peak)));
    for (int lane = 0; lane < rows_from(row); ++lane) {
      load_words(work_.call.operand(0), work_.row_in(work_.q, set_, row + lane), work_.q.column,
                 memory_);
      for (int64_t word = 0; word < depth(); ++word) {
        panel[(word * pair_length) + lane] = memory_[word];
      }
    }
  }

  /// In pairs, a word of the values holds one column of two keys.
  void load_tile(int64_t first_key, int count) const {
    float* const values = memory_ + room_.values;
    for (int key = 0; key < count; ++key) {
      load_words(work_.call.operand(1), sdk::Attention::key_in(work_.k, set_, first_key + key),
                 work_.k.column, memory_ + (key * room_.key_pitch));
      AttentionCall::widen(work_.call.operand(2),
                           sdk::Attention::key_in(work_.v, set_, first_key + key), work_.v.column,
                           work_.value_width, values + (key * room_.value_pitch));
    }
    for (int key = 0; InPairs && key < count; key += 2) {
      float* const low = values + (key * room_.value_pitch);
      for (int64_t column = 0; column < room_.value_pitch; column += lanes) {
        const Words high =
            key + 1 < count ? load(du, low + room_.value_pitch + column) : hn::Zero(du);
        store(hn::Or(hn::ShiftRight<16>(load(du, low + column)), high), du, low + column);
      }
    }
  }

  /// Scales the scores, and hides what the rows must not see.
  void hide(int64_t row, int64_t first_key, int count, float* scores) const {
    for (int key = 0; key < count; ++key) {
      set_line(scores, key, line_at(scores, key) * both(splat(work_.scale)));
    }
    for (int lane = 0; work_.call.operand(3) && lane < rows_from(row); ++lane) {
      work_.apply_mask(set_, row + lane, first_key, count, scores + lane, pair_length);
    }
    for (int key = static_cast<int>(
             std::clamp<int64_t>(work_.seen_by(row, length_) - first_key, 0, count));
         key < count; ++key) {
      // The rows of this many queries come too early for the key.
      const int64_t blind = (first_key + key + work_.queries - length_) * work_.group;
      std::fill_n(scores + (key * pair_length), std::min<int64_t>(blind - row, pair_length),
                  -INFINITY);
    }
  }

  void take_tile(int64_t row, float* panel, int64_t first_key, int loaded) const {
    const auto count = static_cast<int>(
        std::min<int64_t>(loaded, work_.seen_by(row + rows_from(row) - 1, length_) - first_key));
    if (count <= 0) {
      return;
    }
    float* const scores = memory_ + room_.scores;
    float* const sums = panel + (room_.key_pitch * pair_length);
    multiply<InPairs>(memory_, room_.key_pitch, 1, count, panel, depth(), nullptr, scores);
    hide(row, first_key, count, scores);
    if (count % per_word != 0) {
      set_line(scores, count, both(splat(-INFINITY)));
    }

    const Pair before = line_at(sums, room_.value_pitch);
    Pair peak = before;
    for (int key = 0; key < count; ++key) {
      peak = {hn::Max(line_at(scores, key).a, peak.a), hn::Max(line_at(scores, key).b, peak.b)};
    }
    const auto weight_of = [&](Pair score) TY_LAMBDA {
      const Pair below = score - peak;
      return Pair{exp_of_negative(below.a), exp_of_negative(below.b)};
    };
    Pair total = both(hn::Zero(df));
    for (int key = 0; key < count; key += per_word) {
      Pair weights = weight_of(line_at(scores, key));
      total = total + weights;
      if constexpr (InPairs) {
        const Pair next = weight_of(line_at(scores, key + 1));
        total = total + next;
        weights = {paired(weights.a, next.a), paired(weights.b, next.b)};
      }
      set_line(scores, key / per_word, weights);
    }
    const Pair shrink = weight_of(before);
    set_line(sums, room_.value_pitch, peak);
    set_line(sums, room_.value_pitch + 1,
             mul_add(line_at(sums, room_.value_pitch + 1), shrink, total));
    multiply<InPairs>(memory_ + room_.values, 1, per_word * room_.value_pitch, work_.value_width,
                      scores, sdk::ceil_div(count, per_word), &shrink, sums);
  }

  /// The product lets a hidden NaN in, by a weight of 0. So a row that is not finite is done again
  /// in the way that does not.
  void finish(int64_t row, float* panel) const {
    float* const sums = panel + (room_.key_pitch * pair_length);
    const Pair total = line_at(sums, room_.value_pitch + 1);
    const auto inverse = [](Floats x) TY_LAMBDA {
      return hn::IfThenZeroElse(hn::Eq(x, hn::Zero(df)), hn::Div(splat(1), x));
    };
    const Pair factor{inverse(total.a), inverse(total.b)};
    Pair flaws = both(hn::Zero(df));
    for (int64_t column = 0; column < work_.value_width; ++column) {
      const Pair values = line_at(sums, column) * factor;
      set_line(sums, column, values);
      flaws = mul_add(values, both(hn::Zero(df)), flaws);
    }
    set_line(panel, 0, flaws);
    float* const spare =
        memory_ + room_.panels + (ByLanes::most_rows / pair_length * room_.panel_length);
    for (int lane = 0; lane < rows_from(row); ++lane) {
      if (panel[lane] == 0) {
        for (int64_t column = 0; column < work_.value_width; ++column) {
          spare[column] = sums[(column * pair_length) + lane];
        }
        work_.write_row(set_, row + lane, run_of(spare));
      } else {
        ByRows::attend(work_, set_, row + lane, 1, 0, length_, spare,
                       spare + ByRows::state_length(work_));
        ByRows::finish(work_, set_, row + lane, spare, 1, 0);
      }
    }
  }

  const AttentionCall& work_;
  Room room_;
  Set set_;
  int64_t first_row_, end_row_, length_;
  float* memory_;
};

}  // namespace

int64_t ByLanes::workspace(const AttentionCall& work) {
  const Room room(work);
  return room.panels + (most_rows / pair_length * room.panel_length) + ByRows::state_length(work) +
         ByRows::workspace(work);
}

void ByLanes::attend(const AttentionCall& work, Set set, int64_t first_row, int64_t count,
                     [[maybe_unused]] bool has_bf16_dot, float* workspace) {
#if TY_AVX512
  const auto is_bf16 = [&](int operand) { return work.call.operand(operand).dtype() == bf16; };
  if (has_bf16_dot && is_bf16(0) && is_bf16(1) && is_bf16(2)) {
    Task<true>(work, set, first_row, count, workspace).run();
    return;
  }
#endif
  Task<false>(work, set, first_row, count, workspace).run();
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
