// softmax: each line by itself, or many that lie side by side, one to each lane.
#include <tensoryard/sdk/lines.hpp>

#include "tuned/simd/lines.hpp"
#include "tuned/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

using Offsets = sdk::Walk<3>::Offsets;

/// Up to `kept` exponentials stay in a buffer between their sum and their use.
class Softmax {
 public:
  Softmax(View x, View out, const sdk::Lines& lines)
      : width_(lines.length), pitch_(sdk::round_up(width_, pair_length)) {
    in_.open(x, width_ > 1 ? lines.steps[0] : 1, as_vector_float(x.dtype()), convert);
    out_.open(out, width_ > 1 ? lines.steps[1] : 1, out.dtype(), convert);
  }

  /// Short rows go several at a time through each pass, so that one's sum does not hold up the
  /// next.
  void run(Offsets at, const Offsets& apart, int64_t count) {
    const int64_t most = std::clamp<int64_t>(2 * Stage::capacity / pitch_, 1, most_together);
    for (; count > 0; count -= most, at[0] += most * apart[0], at[1] += most * apart[1]) {
      run_together(at, apart, std::min(most, count));
    }
  }

 private:
  static constexpr int64_t kept = 8 * Stage::capacity;
  static constexpr int64_t most_together = 16;

  HWY_FLATTEN void run_together(const Offsets& at, const Offsets& apart, int64_t rows) {
    const auto for_pieces = [&](auto visit) TY_LAMBDA {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t first = 0; first < width_; first += Stage::capacity) {
          visit(row, first, std::min(Stage::capacity, width_ - first));
        }
      }
    };
    const auto read = [&](int64_t row, int64_t first, int64_t count)
                          TY_LAMBDA { return in_.read(at[0] + (row * apart[0]), first, count); };
    std::array<float, most_together> peaks;
    peaks.fill(std::numeric_limits<float>::lowest());
    for_pieces([&](int64_t row, int64_t first, int64_t count) TY_LAMBDA {
      // A NaN may be lost here. It spoils its row's sum.
      peaks[row] = std::max(peaks[row], peak_of(read(row, first, count), count, 1));
    });
    std::array<double, most_together> totals{};
    for_pieces([&](int64_t row, int64_t first, int64_t count) TY_LAMBDA {
      totals[row] += exponentiate(read(row, first, count), place_of(row, first), count, peaks[row]);
    });
    std::array<float, most_together> factors;
    std::ranges::transform(totals, factors.begin(), [](double total) {
      return total == 0 ? 0 : 1 / static_cast<float>(total);
    });
    for_pieces([&](int64_t row, int64_t first, int64_t count) TY_LAMBDA {
      if (first >= kept) {
        exponentiate(read(row, first, count), place_of(row, first), count, peaks[row]);
      }
      const int64_t target = at[1] + (row * apart[1]);
      scale(place_of(row, first), out_.place(target, first, false), count, factors[row]);
      out_.put(target, first, count);
    });
  }

  Strip place_of(int64_t row, int64_t first) {
    return {run_of(&exponentials_[(row * pitch_) + std::min(first, kept)]).data, f32};
  }

  static float exponentiate(Strip in, Strip place, int64_t length, float peak) {
    Pair sum = both(splat(0));
    for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
      const Pair shifted = AnyFloat::read(in, index, count) - both(splat(peak));
      const Pair value = padded<AnyFloat>(
          {math::exp(shifted.a), count > lanes ? math::exp(shifted.b) : shifted.b}, count, 0);
      F32::write(value, place, index, Whole{});
      sum = sum + value;
    });
    return sum_of(sum);
  }

  static void scale(Strip in, Strip out, int64_t length, float factor) {
    for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
      AnyFloat::write(F32::read(in, index, Whole{}) * both(splat(factor)), out, index, count);
    });
  }

  Stage in_, out_;
  alignas(64) std::array<float, kept + Stage::capacity> exponentials_;
  int64_t width_;
  int64_t pitch_;  // from one row's exponentials to the next's
};

/// Lines that are neighbours. Their exponentials are found twice, which takes less than keeping
/// them.
class Band {
 public:
  static constexpr int64_t capacity = 256;

  Band(View x, View out, const sdk::Lines& lines) : lines_(lines) {
    in_.open(x, lines.starts.steps()[0], as_vector_float(x.dtype()), convert);
    out_.open(out, lines.starts.steps()[1], out.dtype(), convert);
  }

  void run(int64_t source, int64_t target, int64_t width) {
    const int64_t padded = sdk::round_up(width, pair_length);
    std::fill_n(peaks_.data(), padded, std::numeric_limits<float>::lowest());
    for (int64_t row = 0; row < lines_.length; ++row) {
      raise_peaks(in_.read(source + (row * lines_.steps[0]), 0, width), width);
    }
    std::array<double, capacity> totals;
    std::fill_n(totals.data(), padded, 0);
    for (int64_t first = 0; first < lines_.length; first += block) {
      std::fill_n(sums_.data(), padded, 0);
      for (int64_t row = first; row < std::min(first + block, lines_.length); ++row) {
        add_up(in_.read(source + (row * lines_.steps[0]), 0, width), width);
      }
      std::transform(totals.data(), totals.data() + padded, sums_.data(), totals.data(),
                     std::plus());
    }
    for (int64_t line = 0; line < padded; ++line) {
      sums_[line] = totals[line] == 0 ? 0 : 1 / static_cast<float>(totals[line]);
    }
    for (int64_t row = 0; row < lines_.length; ++row) {
      const Strip in = in_.read(source + (row * lines_.steps[0]), 0, width);
      out_.write(target + (row * lines_.steps[1]), 0, width, false,
                 [&](const Strip& out) { scale(in, out, width); });
    }
  }

 private:
  static constexpr int64_t block = 64;  // rows that are summed in f32

  using Row = std::array<float, capacity>;
  HWY_INLINE static Pair get(const Row& row, int64_t line) {
    return {load(df, &row[line]), load(df, &row[line + lanes])};
  }
  HWY_INLINE static void put(Pair values, Row& row, int64_t line) {
    F32::write(values, {run_of(row.data()).data}, line, Whole{});
  }

  HWY_INLINE Pair exponentials(const Strip& in, int64_t line, auto count) const {
    const Pair shifted = AnyFloat::read(in, line, count) - get(peaks_, line);
    return {math::exp(shifted.a), math::exp(shifted.b)};
  }

  /// A NaN may be passed over here. It spoils its line's sum.
  HWY_FLATTEN void raise_peaks(Strip in, int64_t width) {
    for_pairs(width, [&](int64_t line, auto count) TY_LAMBDA {
      const Pair value = AnyFloat::read(in, line, count);
      const Pair peak = get(peaks_, line);
      put({hn::Max(peak.a, value.a), hn::Max(peak.b, value.b)}, peaks_, line);
    });
  }

  HWY_FLATTEN void add_up(Strip in, int64_t width) {
    for_pairs(width, [&](int64_t line, auto count) TY_LAMBDA {
      put(get(sums_, line) + exponentials(in, line, count), sums_, line);
    });
  }

  HWY_FLATTEN void scale(Strip in, Strip out, int64_t width) const {
    for_pairs(width, [&](int64_t line, auto count) TY_LAMBDA {
      AnyFloat::write(exponentials(in, line, count) * get(sums_, line), out, line, count);
    });
  }

  Stage in_, out_;
  alignas(64) Row peaks_, sums_;  // the sums end as their reciprocals
  const sdk::Lines& lines_;
};

void softmax_of(const Call& call, View x, View out) {
  const auto lines = sdk::Lines::of({x, out}, sdk::Lines::axis_of(call));
  const auto suits_bands = [&](int view) {
    return suits_lanes(lines.length, lines.steps[view], lines.starts.row_length(),
                       lines.starts.steps()[view]);
  };
  // A band would gather x in each of its three passes.
  const bool has_gaps =
      suits_bands(0) && lines.starts.steps()[0] != 1 && lines.starts.steps()[1] == 1;
  const bool is_transposed = suits_bands(0) != suits_bands(1);
  if ((has_gaps || is_transposed) && x.dtype() == out.dtype()) {
    convert_view(call, x, out);
    softmax_of(call, out, out);
  } else if (suits_bands(0)) {
    const int64_t grain =
        sdk::round_up(sdk::ceil_div(elements_per_task / 2, lines.length), 32);  // whole cache lines
    call.parallel_ranges(lines.count(), grain, [&](int64_t first, int64_t end, int /*worker*/) {
      Band band(x, out, lines);
      for (; first < end; first += Band::capacity) {
        lines.starts.runs(first, std::min(first + Band::capacity, end),
                          [&](const auto& at, int64_t width) { band.run(at[0], at[1], width); });
      }
    });
  } else {
    call.parallel_ranges(lines.count(), sdk::ceil_div(elements_per_task / 2, lines.length),
                         [&](int64_t first, int64_t end, int /*worker*/) {
                           Softmax worker(x, out, lines);
                           lines.starts.runs(first, end, [&](const Offsets& at, int64_t count) {
                             worker.run(at, lines.starts.steps(), count);
                           });
                         });
  }
}

void softmax(const Call& call) { softmax_of(call, call.operand(0), call.result()); }

}  // namespace

void add_softmax(sdk::Kernels& kernels) {
  kernels.add({.op = "softmax",
               .operands = {stageable_floats()},
               .result = vector_floats(),
               .options = "axis",
               .flags = TY_IN_PLACE,
               .run = softmax});
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
