// The values of sixteen groups side by side, one in each lane, and how well a line fits each.
//
// The code is that for one group, inside a loop over lanes. That loop vectorizes without reordering
// a sum, so every instruction set gives the same results.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tensoryard/formats/format.hpp>

namespace tensoryard::formats {

inline constexpr int fit_lanes = 16;
using Lanes = std::array<float, fit_lanes>;
using Words = std::array<std::uint32_t, fit_lanes>;

/// Calls visit(lane) for each lane. No call may read what another writes.
TY_PORTABLE void each_lane(auto visit) {
#pragma GCC ivdep
#pragma GCC unroll 1
  for (int lane = 0; lane < fit_lanes; ++lane) {
    visit(lane);
  }
}

TY_PORTABLE Lanes by_lane(auto value_of) {
  Lanes values;
  each_lane([&](int lane) { values[lane] = value_of(lane); });
  return values;
}

inline float round_within(float value, float low, float high) {
  constexpr float no_fraction = 0x1.8p23F;
  const float raised = value > low ? value : low;
  return ((raised < high ? raised : high) + no_fraction) - no_fraction;
}

inline float inverse(float scale) { return std::abs(scale) >= 0x1p-126F ? 1 / scale : 0; }

/// value = scale * level - offset, and the weighted squared error of that, in each lane.
struct Line {
  Lanes scale{}, offset{}, error{};

  void keep_better(const Line& other) {
    each_lane([&](int lane) {
      const bool is_better = other.error[lane] < error[lane];
      const auto keep = [&](float& mine, float theirs) { mine = is_better ? theirs : +mine; };
      keep(scale[lane], other.scale[lane]);
      keep(offset[lane], other.offset[lane]);
      keep(error[lane], other.error[lane]);
    });
  }
};

class Samples {
 public:
  explicit Samples(const Format& format)
      : lowest_level(static_cast<float>(-format.zero_point)),
        highest_level(lowest_level + static_cast<float>((1 << format.code_bits) - 1)),
        format_(format) {
    if (format.has_codebook()) {
      rank_codebook();
    }
  }

  /// False unless every value is at most `limit` in size, and every weight finite and not negative.
  bool load(const float* values, const float* importance, float limit) {
    turn(values, x_);
    if (importance != nullptr && !load_weights(importance)) {
      return false;
    }
    if (importance == nullptr && !is_uniform) {
      std::ranges::fill(weight_, by_lane([](int /*lane*/) { return 1.0F; }));
    }
    is_uniform = importance == nullptr;
    low = high = x_[0];
    w_ = wx_ = wxx_ = {};
    each_value([&](int lane, float x, float weight) {
      low[lane] = std::min(+low[lane], x);
      high[lane] = std::max(+high[lane], x);
      w_[lane] += weight;
      wx_[lane] += weight * x;
      wxx_[lane] += weight * x * x;
    });
    // The extremes pass over a NaN, but the sum of squares does not.
    return all_lanes([&](int lane) { return wxx_[lane] >= 0 ? std::abs(extreme(lane)) : INFINITY; },
                     limit);
  }

  /// Rounds to the levels of `guess`, and gives the least-squares line through those levels.
  [[nodiscard]] Line regress(const Line& guess) const {
    // An offset that is a multiple is never negative.
    const float least_offset =
        format_.offset == Offset::added ? -INFINITY : (format_.has_offset() ? 0 : INFINITY);
    Lanes levels{}, squares{}, products{};  // NOLINT(readability-isolate-declaration)
    with_nearest(guess, levels_, [&](auto nearest) {
      each_value([&](int lane, float x, float weight) {
        const float level = nearest(lane, x);
        levels[lane] += weight * level;
        squares[lane] += weight * level * level;
        products[lane] += weight * level * x;
      });
    });
    Line line;
    each_lane([&](int lane) {
      const float wl = levels[lane];
      const float wll = squares[lane];
      const float wlx = products[lane];
      const float spread = (w_[lane] * wll) - (wl * wl);
      const float slope = ((w_[lane] * wlx) - (wl * wx_[lane])) * inverse(spread);
      const float free_scale = spread <= 1e-5F * w_[lane] * wll ? 0 : slope;
      const float free_offset = ((free_scale * wl) - wx_[lane]) / w_[lane];
      const float through_zero = wlx * inverse(wll);
      const float scale = free_offset > least_offset ? free_scale : through_zero;
      const float offset = free_offset > least_offset ? free_offset : 0;
      line.scale[lane] = scale;
      line.offset[lane] = offset;
      line.error[lane] = wxx_[lane] - (scale * wlx) + (offset * wx_[lane]);
    });
    return line;
  }

  /// The error of a line as it is, over the square of its group's largest value.
  [[nodiscard]] Lanes measure(const Line& line) const {
    const Lanes ratio = by_lane([&](int lane) { return inverse(std::abs(extreme(lane))); });
    Lanes errors{};
    with_nearest(line, levels_, [&](auto nearest) {
      each_value([&](int lane, float x, float weight) {
        const float miss =
            ((line.scale[lane] * nearest(lane, x)) - line.offset[lane] - x) * ratio[lane];
        errors[lane] += weight * miss * miss;
      });
    });
    return errors;
  }

  /// The nearest codes, a byte each: the quads of each lane's `Group`.
  void write_codes(const Line& line, std::array<Words, 8>& quads) const {
    with_nearest(line, codes_, [&, zero_point = format_.zero_point](auto nearest) {
      for (int quad = 0; quad < format_.group / 4; ++quad) {
        each_lane([&](int lane) {
          std::uint32_t codes = 0;
          TY_UNROLLED for (int at = 0; at < 4; ++at) {
            const int code =
                static_cast<int>(nearest(lane, x_[(4 * quad) + at][lane])) + zero_point;
            codes |= static_cast<std::uint32_t>(code) << (8 * at);
          }
          quads[quad][lane] = codes;
        });
      }
    });
  }

  /// The value of the largest size.
  [[nodiscard]] float extreme(int lane) const {
    const float least = low[lane];
    const float most = high[lane];
    return most > -least ? most : least;
  }

  Lanes low{}, high{};
  float lowest_level, highest_level;
  bool is_uniform = false;  ///< every weight is 1

 private:
  using Columns = std::array<Lanes, 32>;
  using Ranked = std::array<float, 16>;

  void rank_codebook() {
    std::array<int, 16> order{};
    std::iota(order.begin(), order.end(), 0);
    // Of two zeros, the first code goes last, so that it is the one that zero rounds to.
    std::ranges::sort(order, {}, [&](int code) { return (16 * format_.codebook[code]) - code; });
    for (int rank = 0; rank < 16; ++rank) {
      codes_[rank] = static_cast<float>(order[rank]);
      levels_[rank] = format_.codebook[order[rank]];
      bounds_[rank] = (levels_[rank] + levels_[std::max(rank - 1, 0)]) / 2;
    }
    lowest_level = levels_.front();
    highest_level = levels_.back();
  }

  /// Only ratios of weights matter. A floor keeps values of no importance near their levels.
  bool load_weights(const float* importance) {
    turn(importance, weight_);
    Lanes heaviest{};
    each_value([&](int lane, float /*x*/, float weight) {
      heaviest[lane] = std::max(+heaviest[lane], weight >= 0 ? weight : INFINITY);
    });
    const Lanes ratio = by_lane([&](int lane) { return inverse(heaviest[lane]); });
    for (int at = 0; at < format_.group; ++at) {
      each_lane(
          [&](int lane) { weight_[at][lane] = std::max(1e-6F, weight_[at][lane] * ratio[lane]); });
    }
    return all_lanes([&](int lane) { return heaviest[lane]; }, std::numeric_limits<float>::max());
  }

  /// Whether size_of(lane) is at most `limit` in all lanes.
  static bool all_lanes(auto size_of, float limit) {
    int beyond = 0;
    for (const float size : by_lane(size_of)) {
      beyond += static_cast<int>(size > limit);
    }
    return beyond == 0;
  }

  void turn(const float* values, Columns& columns) const {
    const auto turn_groups = [&]<int Length>() {
      each_lane([&](int lane) {
#pragma GCC unroll 32
        for (int at = 0; at < Length; ++at) {
          columns[at][lane] = values[(lane * Length) + at];
        }
      });
    };
    format_.group == 16 ? turn_groups.operator()<16>() : turn_groups.operator()<32>();
  }

  /// Several values for each turn of the loop over lanes, so that sums mostly stay in registers.
  void each_value(auto visit) const {
    for (int first = 0; first < format_.group; first += 8) {
      each_lane([&](int lane) {
        TY_UNROLLED for (int at = 0; at < 8; ++at) {
          visit(lane, x_[first + at][lane], weight_[first + at][lane]);
        }
      });
    }
  }

  /// Calls use(nearest), where nearest(lane, x) is the line's level that is nearest to x, or for a
  /// codebook that level's entry in `ranked`.
  void with_nearest(const Line& line, const Ranked& ranked, auto use) const {
    const Lanes ratio = by_lane([&](int lane) { return inverse(line.scale[lane]); });
    const auto with = [&](auto round) {
      use([&](int lane, float x) { return round((x + line.offset[lane]) * ratio[lane]); });
    };
    if (format_.has_codebook()) {
      with([&](float scaled) {
        float found = ranked[0];
#pragma GCC unroll 16
        for (int rank = 1; rank < 16; ++rank) {
          const float next = ranked[rank];
          found = scaled >= bounds_[rank] ? next : found;
        }
        return found;
      });
    } else {
      with([least = lowest_level, most = highest_level](float scaled) {
        return round_within(scaled, least, most);
      });
    }
  }

  Format format_;
  alignas(64) Columns x_;
  Columns weight_;
  Lanes w_, wx_, wxx_;              // the sums of weight, weight * x and weight * x * x
  Ranked levels_, codes_, bounds_;  // of a codebook, from its lowest level up
};

}  // namespace tensoryard::formats
