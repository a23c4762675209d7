// The values of a group in each lane, and how well a line fits each.
#pragma once

#include <algorithm>
#include <numeric>
#include <tensoryard/formats/format.hpp>
#include <tensoryard/formats/lanes.hpp>

namespace tensoryard::formats {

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
    Line line;
    with_nearest(guess, levels_, [&](auto nearest, auto has_offset) {
      Lanes levels{}, squares{}, products{};  // NOLINT(readability-isolate-declaration)
      each_value([&](int lane, float x, float weight) {
        const float level = nearest(lane, x);
        if constexpr (has_offset) {
          levels[lane] += weight * level;
        }
        squares[lane] += weight * level * level;
        products[lane] += weight * level * x;
      });
      line.scale = by_lane([&](int lane) { return products[lane] * inverse(squares[lane]); });
      if constexpr (has_offset) {
        free_offset(levels, squares, products, line);
      }
      line.error = by_lane([&](int lane) {
        return wxx_[lane] - (line.scale[lane] * products[lane]) + (line.offset[lane] * wx_[lane]);
      });
    });
    return line;
  }

  /// The error of a line as it is, over the square of its group's largest value.
  [[nodiscard]] Lanes measure(const Line& line) const {
    const Lanes ratio = by_lane([&](int lane) { return inverse(std::abs(extreme(lane))); });
    Lanes errors{};
    with_nearest(line, levels_, [&](auto nearest, auto /*has_offset*/) {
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
    with_nearest(
        line, codes_, [&, zero_point = format_.zero_point](auto nearest, auto /*has_offset*/) {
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

  /// Replaces lines through zero with those that have an offset, where the format can hold it. The
  /// sums are of weight times level, level squared, and level times x.
  void free_offset(const Lanes& wl, const Lanes& wll, const Lanes& wlx, Line& line) const {
    const float least = format_.offset == Offset::added ? -INFINITY : 0;
    each_lane([&](int lane) {
      const float w = w_[lane];
      const float spread = (w * wll[lane]) - (wl[lane] * wl[lane]);
      const float slope = ((w * wlx[lane]) - (wl[lane] * wx_[lane])) * inverse(spread);
      const float scale = spread <= 1e-5F * w * wll[lane] ? 0 : slope;
      const float offset = ((scale * wl[lane]) - wx_[lane]) / w;
      const float through_zero = line.scale[lane];
      line.scale[lane] = offset > least ? scale : through_zero;
      line.offset[lane] = offset > least ? offset : 0;
    });
  }

  void rank_codebook() {
    std::array<int, 16> order{};
    std::iota(order.begin(), order.end(), 0);  // NOLINT(modernize-use-ranges): this is C++20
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

  /// Calls use(nearest, has_offset), where nearest(lane, x) is the line's level that is nearest to
  /// x, or for a codebook that level's entry in `ranked`.
  void with_nearest(const Line& line, const Ranked& ranked, auto use) const {
    const Lanes ratio = by_lane([&](int lane) { return inverse(line.scale[lane]); });
    const auto by_rank = [&](int lane, float x) {
      float found = ranked[0];
#pragma GCC unroll 16
      for (int rank = 1; rank < 16; ++rank) {
        const float next = ranked[rank];
        found = x * ratio[lane] >= bounds_[rank] ? next : found;
      }
      return found;
    };
    const auto evenly = [&, least = lowest_level, most = highest_level](int lane, float x) {
      return round_within(x * ratio[lane], least, most);
    };
    if (format_.has_offset()) {
      use([&](int lane, float x) { return evenly(lane, x + line.offset[lane]); }, std::true_type{});
    } else if (format_.has_codebook()) {
      use(by_rank, std::false_type{});
    } else {
      use(evenly, std::false_type{});
    }
  }

  Format format_;
  alignas(64) Columns x_;
  Columns weight_;
  Lanes w_, wx_, wxx_;              // the sums of weight, weight * x and weight * x * x
  Ranked levels_, codes_, bounds_;  // of a codebook, from its lowest level up
};

}  // namespace tensoryard::formats
