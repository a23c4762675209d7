// One quantizer for all formats, driven by their `Format`. It minimises the squared error, weighted
// by importance: it fits a real scale (and offset) to each group, rounds those to the block's
// units, and keeps the best of the neighbouring integers.
//
// Sixteen groups are fitted side by side, one in each lane. The loops over lanes vectorize without
// reordering a sum, so every instruction set writes the same bytes.
#pragma once

#include <algorithm>
#include <cmath>
#include <tensoryard/formats/block.hpp>

namespace tensoryard::formats {

template <class Block>
class Fit {
  static constexpr Format format = Block::format;
  static constexpr int lanes = 16;
  static constexpr int top_code = (1 << format.code_bits) - 1;
  static constexpr bool has_offset = format.offset_bits != 0;
  using Lanes = std::array<float, lanes>;

 public:
  static constexpr int batch = lanes / format.groups();  ///< blocks fitted at once

  /// Quantizes up to `batch` blocks. False if they cannot hold the values.
  bool run(const float* values, const float* importance, int count, Block* blocks) {
    if (!load(values, importance, count)) {
      return false;
    }
    search();
    std::array<Block, batch> fitted{};
    for (int block = 0; block < batch; ++block) {
      if (!choose_units(fitted[block], block * format.groups())) {
        return false;
      }
    }
    if constexpr (format.scale_bits != 0) {
      choose_multiples();
    }
    write_groups(fitted);
    std::copy_n(fitted.begin(), count, blocks);
    return true;
  }

 private:
  /// value = scale * level - offset, and the error of that, in each lane.
  struct Line {
    Lanes scale{}, offset{}, error{};

    void keep_better(const Line& other) {
      for (int lane = 0; lane < lanes; ++lane) {
        const bool better = other.error[lane] < error[lane];
        scale[lane] = better ? other.scale[lane] : scale[lane];
        offset[lane] = better ? other.offset[lane] : offset[lane];
        error[lane] = better ? other.error[lane] : error[lane];
      }
    }
  };

  static float round_within(float value, float low, float high) {
    constexpr float no_fraction = 0x1.8p23F;
    return (std::min(high, std::max(low, value)) + no_fraction) - no_fraction;
  }

  static float inverse(float scale) { return std::abs(scale) > 1e-30F ? 1 / scale : 0; }

  /// The level nearest to `scaled`, or its code.
  template <bool AsCode = false>
  static float nearest(float scaled) {
    if constexpr (format.has_codebook()) {
      float found = AsCode ? 0 : format.codebook[0];
#pragma GCC unroll 16
      for (int code = 1; code < 16; ++code) {
        const float above = format.codebook[code];
        const float below = format.codebook[code - 1];
        found = scaled > (below + above) / 2 ? (AsCode ? static_cast<float>(code) : above) : found;
      }
      return found;
    } else {
      return round_within(scaled, -format.zero_point, top_code - format.zero_point) +
             (AsCode ? format.zero_point : 0);
    }
  }

  bool load(const float* values, const float* importance, int count) {
    const int used = count * format.groups();
    for (int lane = 0; lane < lanes; ++lane) {
      for (int at = 0; at < format.group; ++at) {
        const int index = (lane * format.group) + at;
        x_[at][lane] = lane < used ? values[index] : 0;
        weight_[at][lane] = importance != nullptr && lane < used ? importance[index] : 1;
      }
    }
    Lanes heaviest{};
    int refused = 0;  // no f16 unit reaches 1e10, and NaN fails every comparison
    for (int at = 0; at < format.group; ++at) {
      for (int lane = 0; lane < lanes; ++lane) {
        refused |= static_cast<int>(!(std::abs(x_[at][lane]) < 1e10F));
        refused |= static_cast<int>(!(weight_[at][lane] >= 0)) |
                   static_cast<int>(weight_[at][lane] == INFINITY);
        low_[lane] = std::min(low_[lane], x_[at][lane]);
        high_[lane] = std::max(high_[lane], x_[at][lane]);
        heaviest[lane] = std::max(heaviest[lane], weight_[at][lane]);
      }
    }
    // Only ratios of weights matter. A floor keeps values of no importance near their levels.
    for (int at = 0; importance != nullptr && at < format.group; ++at) {
      for (int lane = 0; lane < lanes; ++lane) {
        weight_[at][lane] = std::max(1e-6F, weight_[at][lane] * inverse(heaviest[lane]));
      }
    }
    return refused == 0;
  }

  /// Rounds to the levels of `guess`, and gives the least-squares line through those levels.
  [[nodiscard]] Line regress(const Line& guess) const {
    Lanes w{}, wx{}, wxx{}, wl{}, wll{}, wlx{};  // NOLINT(readability-isolate-declaration)
    const Lanes inverses = invert(guess.scale);
    for (int at = 0; at < format.group; ++at) {
#pragma GCC unroll 1
      for (int lane = 0; lane < lanes; ++lane) {
        const float x = x_[at][lane];
        const float weight = weight_[at][lane];
        const float l = nearest((x + guess.offset[lane]) * inverses[lane]);
        w[lane] += weight;
        wx[lane] += weight * x;
        wxx[lane] += weight * x * x;
        wl[lane] += weight * l;
        wll[lane] += weight * l * l;
        wlx[lane] += weight * l * x;
      }
    }
    Line line;
    for (int lane = 0; lane < lanes; ++lane) {
      float scale = wlx[lane] * inverse(wll[lane]);
      float offset = 0;
      if constexpr (has_offset) {
        const float spread = (w[lane] * wll[lane]) - (wl[lane] * wl[lane]);
        const bool is_flat = spread <= 1e-5F * w[lane] * wll[lane];
        const float slope = ((w[lane] * wlx[lane]) - (wl[lane] * wx[lane])) * inverse(spread);
        const float free_scale = is_flat ? 0 : slope;
        const float free_offset = ((free_scale * wl[lane]) - wx[lane]) / w[lane];
        scale = free_offset > 0 ? free_scale : scale;  // stored offsets are never negative
        offset = std::max(0.0F, free_offset);
      }
      line.scale[lane] = scale;
      line.offset[lane] = offset;
      line.error[lane] = wxx[lane] - (scale * wlx[lane]) + (offset * wx[lane]);
    }
    return line;
  }

  /// Tries lines that put a group's extreme value on, just inside and just outside the end levels.
  void search() {
    const auto lowest = static_cast<float>(level<Block>(0));
    const auto highest = static_cast<float>(level<Block>(top_code));
    constexpr int reach = format.scale_bits == 0 ? 2 : 5;
    constexpr float stride = format.has_codebook() ? 3.0F : (format.scale_bits == 0 ? 0.35F : 0.2F);
    best_.error.fill(INFINITY);
    for (int step = -reach; step <= reach; ++step) {
      const float stretch = stride * static_cast<float>(step);
      if constexpr (has_offset) {
        try_end(highest + stretch);
      } else {
        try_end(lowest - stretch);
        if constexpr (format.has_codebook()) {  // its two ends differ in spacing
          try_end(highest + stretch);
        }
      }
    }
    for (int pass = 0; has_offset && pass < 2; ++pass) {
      best_.keep_better(regress(best_));
    }
  }

  void try_end(float end_level) {
    Line guess;
    for (int lane = 0; lane < lanes; ++lane) {
      const float extreme = high_[lane] > -low_[lane] ? high_[lane] : low_[lane];
      guess.scale[lane] = (has_offset ? high_[lane] - low_[lane] : extreme) / end_level;
      guess.offset[lane] = has_offset ? -low_[lane] : 0;
    }
    best_.keep_better(regress(guess));
  }

  /// The unit that makes the largest of a block's `values` the multiple `end`. It rounds up in
  /// size, since a subnormal unit rounded down would put that value far out of reach.
  static Float16 unit_for(const float* values, int end) {
    const float wanted = *std::max_element(values, values + format.groups(), [](float a, float b) {
      return std::abs(a) < std::abs(b);
    }) / static_cast<float>(end);
    Float16 unit(wanted);
    unit.bits += std::abs(static_cast<float>(unit)) < std::abs(wanted) * 0.999F ? 1 : 0;
    return unit;
  }

  bool choose_units(Block& block, int first) {
    if constexpr (format.scale_bits == 0) {
      block.unit = Float16(best_.scale[first]);
      best_.scale[first] = static_cast<float>(block.unit);
    } else {
      constexpr int end =
          format.scale_zero != 0 ? -format.scale_zero : (1 << format.scale_bits) - 1;
      block.unit = unit_for(&best_.scale[first], end);
    }
    std::fill_n(&unit_[first], format.groups(), static_cast<float>(block.unit));
    if constexpr (has_offset) {
      block.offset_unit = unit_for(&best_.offset[first], (1 << format.offset_bits) - 1);
      std::fill_n(&offset_unit_[first], format.groups(), static_cast<float>(block.offset_unit));
      return is_finite(block.unit) && is_finite(block.offset_unit);
    }
    return is_finite(block.unit);
  }

  /// Makes each scale and offset a whole multiple of its unit.
  void choose_multiples() {
    const Line ideal = best_;
    best_.error.fill(INFINITY);
    for (const float scale_step : {0.0F, -1.0F, 1.0F}) {
      for (const float offset_step : {0.0F, -1.0F, 1.0F}) {
        if (!has_offset && offset_step != 0) {
          break;
        }
        Line line;
        for (int lane = 0; lane < lanes; ++lane) {
          line.scale[lane] = unit_[lane] * scale_multiple(ideal, lane, scale_step);
          line.offset[lane] = offset_unit_[lane] * offset_multiple(ideal, lane, offset_step);
        }
        measure(line);
        best_.keep_better(line);
      }
    }
  }

  [[nodiscard]] float scale_multiple(const Line& line, int lane, float step = 0) const {
    return round_within((line.scale[lane] * inverse(unit_[lane])) + step, -format.scale_zero,
                        (1 << format.scale_bits) - 1 - format.scale_zero);
  }

  [[nodiscard]] float offset_multiple(const Line& line, int lane, float step = 0) const {
    return round_within((line.offset[lane] * inverse(offset_unit_[lane])) + step, 0,
                        (1 << format.offset_bits) - 1);
  }

  void measure(Line& line) const {
    const Lanes inverses = invert(line.scale);
    Lanes error{};
    for (int at = 0; at < format.group; ++at) {
#pragma GCC unroll 1
      for (int lane = 0; lane < lanes; ++lane) {
        const float target = x_[at][lane] + line.offset[lane];
        const float miss = (line.scale[lane] * nearest(target * inverses[lane])) - target;
        error[lane] += weight_[at][lane] * miss * miss;
      }
    }
    line.error = error;
  }

  void write_groups(std::array<Block, batch>& blocks) const {
    const Lanes inverses = invert(best_.scale);
    std::array<std::array<std::uint32_t, lanes>, format.group / 4> quads{};
    for (int at = 0; at < format.group; ++at) {
#pragma GCC unroll 1
      for (int lane = 0; lane < lanes; ++lane) {
        const float code = nearest<true>((x_[at][lane] + best_.offset[lane]) * inverses[lane]);
        quads[at / 4][lane] |= static_cast<std::uint32_t>(static_cast<int>(code)) << (8 * (at % 4));
      }
    }
    for (int lane = 0; lane < lanes; ++lane) {
      GroupOf<Block> group;
      for (int quad = 0; quad < format.group / 4; ++quad) {
        group.quads[quad] = quads[quad][lane];
      }
      group.scale = static_cast<int>(scale_multiple(best_, lane)) + format.scale_zero;
      group.offset = static_cast<int>(offset_multiple(best_, lane));
      assemble(blocks[lane / format.groups()], lane % format.groups(), group);
    }
  }

  static Lanes invert(Lanes scales) {
    std::ranges::transform(scales, scales.begin(), inverse);
    return scales;
  }

  std::array<Lanes, format.group> x_, weight_;
  Lanes low_{}, high_{}, unit_{}, offset_unit_{};
  Line best_;
};

/// Quantizes `count` blocks. `importance` is null, or has a weight for each value. Returns false
/// if a value is not finite, or too large for the format's scales, or a weight is negative.
template <class Block>
bool quantize(const float* values, const float* importance, std::int64_t count, Block* blocks) {
  constexpr std::int64_t length = Block::format.length;
  bool held = true;
  if constexpr (requires { blocks->quantize(values); }) {
    for (std::int64_t block = 0; block < count; ++block) {
      held &= blocks[block].quantize(values + (block * length));
    }
  } else {
    for (std::int64_t block = 0; block < count; block += Fit<Block>::batch) {
      Fit<Block> fit;
      held &= fit.run(values + (block * length),
                      importance != nullptr ? importance + (block * length) : nullptr,
                      static_cast<int>(std::min<std::int64_t>(Fit<Block>::batch, count - block)),
                      blocks + block);
    }
  }
  return held;
}

}  // namespace tensoryard::formats
