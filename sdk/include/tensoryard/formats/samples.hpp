// The values of sixteen groups side by side, one in each lane, and how well a line fits each.
//
// The loops over lanes vectorize without reordering a sum, so every instruction set gives the same
// results.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tensoryard/formats/format.hpp>

namespace tensoryard::formats {

inline constexpr int fit_lanes = 16;
using Lanes = std::array<float, fit_lanes>;

/// The lanes that `value_of(lane)` gives.
TY_PORTABLE Lanes by_lane(auto value_of) {
  Lanes values;
#pragma GCC unroll 1
  for (int lane = 0; lane < fit_lanes; ++lane) {
    values[lane] = value_of(lane);
  }
  return values;
}

inline float round_within(float value, float low, float high) {
  constexpr float no_fraction = 0x1.8p23F;
  return (std::min(high, std::max(low, value)) + no_fraction) - no_fraction;
}

inline float inverse(float scale) { return std::abs(scale) >= 0x1p-126F ? 1 / scale : 0; }

/// value = scale * level - offset, and the weighted squared error of that, in each lane.
struct Line {
  Lanes scale{}, offset{}, error{};

  void keep_better(const Line& other) {
    for (const auto member : {&Line::scale, &Line::offset, &Line::error}) {
      this->*member = by_lane([&](int lane) {
        const float mine = (this->*member)[lane];
        const float theirs = (other.*member)[lane];
        return other.error[lane] < error[lane] ? theirs : mine;
      });
    }
  }
};

class Samples {
 public:
  explicit Samples(const Format& format) : format_(format) {
    std::array<int, 16> order{};
    std::iota(order.begin(), order.end(), 0);
    // Zero's first code goes last, so that it is the one that zero rounds to.
    std::ranges::sort(order, {}, [&](int code) { return (16 * format.codebook[code]) - code; });
    for (int rank = 0; rank < 16; ++rank) {
      codes_[rank] = static_cast<float>(order[rank]);
      levels_[rank] = format.codebook[order[rank]];
      bounds_[rank] = (levels_[rank] + levels_[std::max(rank - 1, 0)]) / 2;
    }
    lowest_level = format.has_codebook() ? levels_[0] : static_cast<float>(-format.zero_point);
    highest_level = format.has_codebook()
                        ? levels_[15]
                        : lowest_level + static_cast<float>((1 << format.code_bits) - 1);
  }

  /// False unless every value is at most `limit` in size, and every weight finite and not negative.
  bool load(const float* values, const float* importance, float limit) {
    turn(values, x_);
    if (importance != nullptr) {
      turn(importance, weight_);
    } else if (!is_uniform_) {
      std::ranges::fill(weight_, by_lane([](int /*lane*/) { return 1.0F; }));
    }
    is_uniform_ = importance == nullptr;
    Lanes least = x_[0];
    Lanes most = x_[0];
    Lanes heaviest{};
    Lanes refused{};  // NaN fails every comparison
    each([&](int lane, float x, float weight) {
      refused[lane] = std::abs(x) <= limit ? refused[lane] : 1;
      refused[lane] = weight >= 0 ? refused[lane] : 1;
      least[lane] = std::min(least[lane], x);
      most[lane] = std::max(most[lane], x);
      heaviest[lane] = std::max(heaviest[lane], weight);
    });
    low = least;
    high = most;
    // Only ratios of weights matter. A floor keeps values of no importance near their levels.
    const Lanes ratio = by_lane([&](int lane) { return inverse(heaviest[lane]); });
    for (int at = 0; !is_uniform_ && at < format_.group; ++at) {
      weight_[at] =
          by_lane([&](int lane) { return std::max(1e-6F, weight_[at][lane] * ratio[lane]); });
    }
    Lanes w{}, wx{}, wxx{};  // NOLINT(readability-isolate-declaration)
    each([&](int lane, float x, float weight) {
      w[lane] += weight;
      wx[lane] += weight * x;
      wxx[lane] += weight * x * x;
    });
    moments_ = {w, wx, wxx};
    int faults = 0;
    for (int lane = 0; lane < fit_lanes; ++lane) {
      faults += static_cast<int>(refused[lane] != 0) + static_cast<int>(heaviest[lane] == INFINITY);
    }
    return faults == 0;
  }

  /// Rounds to the levels of `guess`, and gives the least-squares line through those levels.
  [[nodiscard]] Line regress(const Line& guess) const {
    Lanes wl{}, wll{}, wlx{};  // NOLINT(readability-isolate-declaration)
    each_rounded(guess, levels_, 0, [&](int /*at*/, int lane, float x, float weight, float level) {
      wl[lane] += weight * level;
      wll[lane] += weight * level * level;
      wlx[lane] += weight * level * x;
    });
    const auto& [w, wx, wxx] = moments_;
    // An offset that is a multiple is never negative.
    const float least_offset =
        format_.offset == Offset::added ? -INFINITY : (format_.has_offset() ? 0 : INFINITY);
    Line line;
#pragma GCC unroll 1
    for (int lane = 0; lane < fit_lanes; ++lane) {
      const float spread = (w[lane] * wll[lane]) - (wl[lane] * wl[lane]);
      const float slope = ((w[lane] * wlx[lane]) - (wl[lane] * wx[lane])) * inverse(spread);
      const float free_scale = spread <= 1e-5F * w[lane] * wll[lane] ? 0 : slope;
      const float free_offset = ((free_scale * wl[lane]) - wx[lane]) / w[lane];
      const float through_zero = wlx[lane] * inverse(wll[lane]);
      line.scale[lane] = free_offset > least_offset ? free_scale : through_zero;
      line.offset[lane] = free_offset > least_offset ? free_offset : 0;
      line.error[lane] =
          wxx[lane] - (line.scale[lane] * wlx[lane]) + (line.offset[lane] * wx[lane]);
    }
    return line;
  }

  /// The error of a line as it is, over the square of its group's largest value.
  [[nodiscard]] Lanes measure(const Line& line) const {
    const Lanes ratio = by_lane([&](int lane) { return inverse(std::abs(extreme(lane))); });
    Lanes error{};
    each_rounded(line, levels_, 0, [&](int /*at*/, int lane, float x, float weight, float level) {
      const float miss = ((line.scale[lane] * level) - line.offset[lane] - x) * ratio[lane];
      error[lane] += weight * miss * miss;
    });
    return error;
  }

  /// The nearest codes, a byte each: the quads of each lane's `Group`.
  [[nodiscard]] auto quads(const Line& line) const {
    std::array<std::array<std::uint32_t, fit_lanes>, 8> quads{};
    each_rounded(line, codes_, static_cast<float>(format_.zero_point),
                 [&](int at, int lane, float /*x*/, float /*weight*/, float code) {
                   quads[at / 4][lane] |= static_cast<std::uint32_t>(static_cast<int>(code))
                                          << (8 * (at % 4));
                 });
    return quads;
  }

  /// The value of the largest size.
  [[nodiscard]] float extreme(int lane) const {
    return high[lane] > -low[lane] ? high[lane] : low[lane];
  }

  Lanes low{}, high{};
  float lowest_level, highest_level;

 private:
  using Columns = std::array<Lanes, 32>;
  using Ranked = std::array<float, 16>;

  void turn(const float* __restrict values, Columns& __restrict columns) const {
    const auto turn_groups_of = [&]<int Length>() {
#pragma GCC unroll 1
      for (int lane = 0; lane < fit_lanes; ++lane) {
#pragma GCC unroll 32
        for (int at = 0; at < Length; ++at) {
          columns[at][lane] = values[(lane * Length) + at];
        }
      }
    };
    format_.group == 16 ? turn_groups_of.operator()<16>() : turn_groups_of.operator()<32>();
  }

  void each(auto visit) const {
    for (int at = 0; at < format_.group; ++at) {
#pragma GCC unroll 1
      for (int lane = 0; lane < fit_lanes; ++lane) {
        visit(lane, x_[at][lane], weight_[at][lane]);
      }
    }
  }

  /// Visits each value with its nearest level plus `bias`, or that level's entry in `ranked`.
  void each_rounded(const Line& line, const Ranked& ranked, float bias, auto visit) const {
    const Lanes ratio = by_lane([&](int lane) { return inverse(line.scale[lane]); });
    const auto with = [&](auto nearest) {
      for (int at = 0; at < format_.group; ++at) {
#pragma GCC unroll 1
        for (int lane = 0; lane < fit_lanes; ++lane) {
          const float x = x_[at][lane];
          visit(at, lane, x, weight_[at][lane], nearest((x + line.offset[lane]) * ratio[lane]));
        }
      }
    };
    if (format_.has_codebook()) {
      with([bounds = bounds_, ranked](float scaled) {
        float found = ranked[0];
#pragma GCC unroll 16
        for (int rank = 1; rank < 16; ++rank) {
          const float next = ranked[rank];
          found = scaled >= bounds[rank] ? next : found;
        }
        return found;
      });
    } else {
      with([bias, least = lowest_level, most = highest_level](float scaled) {
        return round_within(scaled, least, most) + bias;
      });
    }
  }

  Format format_;
  alignas(64) Columns x_;
  Columns weight_;
  std::array<Lanes, 3> moments_;    // the sums of weight, weight * x and weight * x * x
  Ranked levels_, codes_, bounds_;  // of a codebook, from its lowest level up
  bool is_uniform_ = false;
};

}  // namespace tensoryard::formats
