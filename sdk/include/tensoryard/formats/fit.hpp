// One quantizer for all formats, driven by their `Format`. It minimises the squared error, weighted
// by importance: it fits a real scale (and offset) to each group, rounds those to the block's
// units, and keeps the best of the neighbouring integers.
#pragma once

#include <tensoryard/formats/samples.hpp>

namespace tensoryard::formats {

/// Fits `fit_lanes` groups at a time.
class Fit {
 public:
  explicit Fit(const Format& format) : format_(format), samples_(format) {}

  /// False if the format cannot hold the values.
  bool run(const float* values, const float* importance) {
    // No f16 unit reaches 1e10, and an E4M3 one ends at 448.
    const float limit = format_.unit == Unit::f16
                            ? 1e10F
                            : (format_.unit == Unit::half_e4m3 ? 448 * 6 : 0x1.fffffep127F);
    if (!samples_.load(values, importance, limit)) {
      return false;
    }
    if (format_.unit != Unit::f16) {
      choose_coarse_units();
    } else {
      search();
      if (!choose_units()) {
        return false;
      }
    }
    if (format_.scale_bits != 0) {
      choose_multiples();
    }
    samples_.write_codes(best_, quads_);
    return true;
  }

  template <int Length>
  [[nodiscard]] Group<Length> group(int lane) const {
    Group<Length> group{
        .scale = static_cast<std::uint32_t>(static_cast<int>(scales_[lane]) + format_.scale_zero),
        .offset = static_cast<std::uint32_t>(offsets_[lane]),
        .unit = units_[lane],
        .offset_unit = offset_units_[lane]};
    for (int quad = 0; quad < Length / 4; ++quad) {
      group.quads[quad] = quads_[quad][lane];
    }
    return group;
  }

 private:
  /// Tries lines that put a group's extreme value on, just inside and just outside the end levels.
  /// With offsets, it then starts again twice from the best.
  void search() {
    const bool is_uneven = format_.has_codebook();  // its two ends differ, so both are tried
    // Formats with one scale are the choice for speed, unless importance is given.
    const bool is_simple = format_.scale_bits == 0 && !is_uneven;
    const int steps = is_simple ? (samples_.is_uniform ? 2 : 19) : 11;
    const float stride = is_uneven ? 3.0F : (steps == 2 ? 0.5F : 0.2F);
    const int tries = is_uneven ? 2 * steps : steps;
    best_.error.fill(INFINITY);
    for (int turn = 0; turn < tries + (format_.has_offset() ? 2 : 0); ++turn) {
      const int step = (turn % steps) - ((steps - 1) / 2);
      const float stretch = stride * static_cast<float>(step);
      const float end = format_.has_offset() || turn >= steps ? samples_.highest_level + stretch
                                                              : samples_.lowest_level - stretch;
      best_.keep_better(samples_.regress(turn < tries ? ending_at(end) : best_));
    }
  }

  [[nodiscard]] Line ending_at(float level) const {
    if (!format_.has_offset()) {
      return {.scale = by_lane([&](int lane) { return samples_.extreme(lane) / level; })};
    }
    const float highest_start = format_.offset == Offset::added ? INFINITY : 0;
    const Lanes offset =
        by_lane([&](int lane) { return -std::min(samples_.low[lane], highest_start); });
    return {by_lane([&](int lane) { return (samples_.high[lane] + offset[lane]) / level; }),
            offset};
  }

  /// An 8-bit unit has so few values that all the likely ones are tried.
  void choose_coarse_units() {
    const bool is_power = format_.unit == Unit::half_e8m0;
    Words likeliest;
    for (int lane = 0; lane < fit_lanes; ++lane) {
      const float size = std::abs(samples_.extreme(lane));
      likeliest[lane] = is_power ? HalfE8M0(size / 8).bits : HalfE4M3(size / 12).bits;
    }
    best_.error.fill(INFINITY);
    for (int step = is_power ? -1 : -2; step <= (is_power ? 1 : 6); ++step) {
      Line line;
      Words units;
      for (int lane = 0; lane < fit_lanes; ++lane) {
        units[lane] = std::clamp(static_cast<int>(likeliest[lane]) + step, 0, is_power ? 254 : 126);
        line.scale[lane] = is_power ? unit_value<Unit::half_e8m0>(units[lane])
                                    : unit_value<Unit::half_e4m3>(units[lane]);
      }
      line.error = samples_.measure(line);
      for (int lane = 0; lane < fit_lanes; ++lane) {
        units_[lane] = line.error[lane] < best_.error[lane] ? units[lane] : units_[lane];
      }
      best_.keep_better(line);
    }
  }

  /// The unit that makes the largest of a block's `values` the multiple `end`. It rounds up in
  /// size, since a subnormal unit rounded down would put that value far out of reach.
  [[nodiscard]] Float16 unit_for(const float* values, int end) const {
    const float wanted = *std::max_element(values, values + format_.groups(), [](float a, float b) {
      return std::abs(a) < std::abs(b);
    }) / static_cast<float>(end);
    Float16 unit(wanted);
    unit.bits += std::abs(static_cast<float>(unit)) < std::abs(wanted) * 0.999F ? 1 : 0;
    return unit;
  }

  /// Rounds the values in place, and gives the bits of each times `sign`.
  static void round_to_f16(Lanes& values, float sign, Words& bits) {
    each_lane([&](int lane) {
      const Float16 rounded(sign * values[lane]);
      bits[lane] = rounded.bits;
      values[lane] = sign * static_cast<float>(rounded);
    });
  }

  bool choose_units() {
    const int groups = format_.groups();
    if (format_.scale_bits == 0) {
      round_to_f16(best_.scale, 1, units_);
      if (format_.has_offset()) {
        round_to_f16(best_.offset, -1, offset_units_);
      }
    }
    for (int first = 0; format_.scale_bits != 0 && first < fit_lanes; first += groups) {
      const int end = format_.scale_zero != 0 ? -format_.scale_zero : (1 << format_.scale_bits) - 1;
      const int offset_end = std::max(1, (1 << format_.offset_bits) - 1);
      std::fill_n(&units_[first], groups, unit_for(&best_.scale[first], end).bits);
      std::fill_n(&offset_units_[first], groups, unit_for(&best_.offset[first], offset_end).bits);
    }
    const auto is_held = [](std::uint32_t unit) { return is_finite(sdk::load<Float16>(&unit)); };
    return std::ranges::all_of(units_, is_held) && std::ranges::all_of(offset_units_, is_held);
  }

  /// Makes each scale and offset a whole multiple of its unit.
  void choose_multiples() {
    const Lanes unit = by_lane([&](int lane) { return unit_value<Unit::f16>(units_[lane]); });
    const Lanes offset_unit =
        by_lane([&](int lane) { return unit_value<Unit::f16>(offset_units_[lane]); });
    const auto multiples = [](const Lanes& values, const Lanes& units, int step, int least,
                              int bits) {
      return by_lane([&](int lane) {
        return round_within((values[lane] * inverse(units[lane])) + static_cast<float>(step),
                            static_cast<float>(least), static_cast<float>(least + (1 << bits) - 1));
      });
    };
    const auto round = [&](const Line& line, int scale_step, int offset_step) {
      scales_ = multiples(line.scale, unit, scale_step, -format_.scale_zero, format_.scale_bits);
      offsets_ = multiples(line.offset, offset_unit, offset_step, 0, format_.offset_bits);
    };
    constexpr std::array steps{0, -1, 1};
    const Line ideal = best_;
    best_.error.fill(INFINITY);
    for (int turn = 0; turn < (format_.has_offset() ? 9 : 3); ++turn) {
      round(ideal, steps[turn % 3], steps[turn / 3]);
      Line line{by_lane([&](int lane) { return unit[lane] * scales_[lane]; }),
                by_lane([&](int lane) { return offset_unit[lane] * offsets_[lane]; })};
      line.error = samples_.measure(line);
      best_.keep_better(line);
    }
    round(best_, 0, 0);
  }

  Format format_;
  Samples samples_;
  Line best_;
  Lanes scales_{}, offsets_{};
  Words units_{}, offset_units_{};
  std::array<Words, 8> quads_;
};

}  // namespace tensoryard::formats
