// One step of a panel in a warp's registers, and its codes as operands of the tensor cores.
//
// A byte in the low half of a bf16 is that many of the smallest subnormal. So a mask and one fused
// multiply-add turn two codes into their exact levels, but for a factor that bf16 cannot hold.
#pragma once

#include "device/weights.cuh"

namespace tensoryard::cuda {

/// What levels, and so all sums of their products, are too small by.
inline constexpr float level_factor = 64;

/// The `a` operand of `ptx::mma`, for a panel's first and its second 16 rows.
using Fragments = std::array<std::array<std::uint32_t, 4>, 2>;

template <class Block>
class PanelReader;

/// Two of a bf16 that needs no rounding.
TY_DEVICE std::uint32_t pair_of(float value) {
  return ptx::twice<1>(sdk::bits_as<std::uint32_t>(value));
}

/// For each of a lane's four rows, what the mate that keeps that row has worked out.
template <class T>
TY_DEVICE std::array<T, lane_rows> from_mates(T mine) {
  return {__shfl_sync(whole_warp, mine, 0, lane_rows), __shfl_sync(whole_warp, mine, 1, lane_rows),
          __shfl_sync(whole_warp, mine, 2, lane_rows), __shfl_sync(whole_warp, mine, 3, lane_rows)};
}

/// What one lane reads of a panel's step. `row` counts the lane's four, and `group` the step's.
template <class Block>
class Step {
  using Packed = Panels<Block>;
  using Pairs = std::array<std::uint32_t, lane_rows>;
  static constexpr formats::Offset offset_kind = Block::format.offset;

 public:
  /// value = scale · level + shift, in the row that this lane keeps.
  [[nodiscard]] TY_DEVICE float scale(int group) const {
    const float unit = widen_unit<Block::format.unit>(unit_bits(group, 0));
    if constexpr (Packed::has_scales) {
      return unit * (1.0F / (1 << Block::format.unit_shift)) *
             byte(group * Packed::group_bytes, Block::format.scale_zero);
    } else {
      return unit;
    }
  }

  [[nodiscard]] TY_DEVICE float shift(int group) const {
    const float unit = ptx::widen_f16(unit_bits(group, 1));
    if constexpr (Packed::has_offsets) {
      return -unit * offset(group);
    } else {
      return unit;
    }
  }

  /// What the levels of a group's four rows lack.
  [[nodiscard]] TY_DEVICE Pairs biases(int group, int centre = 0) const {
    if constexpr (offset_kind == formats::Offset::zero_point) {
      return from_mates(pair_of(offset(group) / -level_factor));
    } else {
      const std::uint32_t bias =
          pair_of(static_cast<float>(level_bias<Block> + centre) / -level_factor);
      return {bias, bias, bias, bias};
    }
  }

  /// Exact.
  [[nodiscard]] TY_DEVICE Fragments levels(int slice, const Pairs& biases) const {
    return each_pair([&](int row, int pair) { return levels(row, slice, pair, biases[row]); });
  }

  /// A group's factors in bf16. The scale comes in two parts, since one would round it too much.
  /// Levels are moved to lie around zero, which leaves only a small shift to round.
  struct Scaling {
    Pairs biases, scales, shifts;
  };

  [[nodiscard]] TY_DEVICE Scaling scaling(int group) const {
    constexpr int centre = Packed::has_offset_units ? 1 << (Packed::bits - 1) : 0;
    const auto whole = sdk::bits_as<std::uint32_t>(scale(group));
    const float rest = scale(group) - sdk::bits_as<float>(whole & ~0xffffU);
    const std::uint32_t none = pair_of(-0.0F);
    Scaling by{biases(group, centre),
               from_mates(__byte_perm(sdk::bits_as<std::uint32_t>(rest), whole, 0x7632)),
               {none, none, none, none}};
    if constexpr (Packed::has_offset_units) {
      const float small = fmaf(scale(group), centre, shift(group)) / level_factor;
      by.shifts = from_mates(ptx::narrow_bf16(small, small));
    }
    return by;
  }

  /// In effect, rounded once.
  [[nodiscard]] TY_DEVICE Fragments values(int slice, const Scaling& by) const {
    return each_pair([&](int row, int pair) {
      const std::uint32_t two = levels(row, slice, pair, by.biases[row]);
      return ptx::fma_bf16(two, ptx::twice<1>(by.scales[row]),
                           ptx::fma_bf16(two, ptx::twice<0>(by.scales[row]), by.shifts[row]));
    });
  }

 private:
  friend class PanelReader<Block>;

  /// Of the group's unit, or with `which` at 1 of its offset unit.
  [[nodiscard]] TY_DEVICE std::uint32_t unit_bits(int group, int which) const {
    const int first =
        group * Packed::group / Packed::span * Packed::span_bytes / Packed::unit_bytes;
    return stored::get<formats::UnitOf<Block>>(units_, first + which);
  }

  [[nodiscard]] TY_DEVICE float byte(int index, float bias) const {
    return byte_as_float(scales_[index / 4], index % 4, bias);
  }

  [[nodiscard]] TY_DEVICE float offset(int group) const {
    return byte(((group + 1) * Packed::group_bytes) - 1, 0);
  }

  template <class Pair>
  TY_DEVICE static Fragments each_pair(Pair pair) {
    return {{{pair(0, 0), pair(1, 0), pair(0, 1), pair(1, 1)},
             {pair(2, 0), pair(3, 0), pair(2, 1), pair(3, 1)}}};
  }

  [[nodiscard]] TY_DEVICE std::uint32_t levels(int row, int slice, int pair,
                                               std::uint32_t bias) const {
    constexpr std::uint32_t even_bytes = 0x00ff00ff;
    std::uint32_t bytes = 0;
    bool is_whole = false;
    int raised = 0;  // the places that the codes lie too high by
    Packed::each_field(row, slice, [&](typename Packed::Field field) {
      const std::uint32_t word = codes_[field.word];
      if constexpr (Packed::has_codebook) {  // two slices share a lookup
        const std::uint32_t four = look_up<Block>(word, pair);
        bytes = ptx::permute(four, 0, field.bits.shift == 0 ? 0x4240 : 0x4341);
      } else if (Packed::bits < 8 && field.bits.width == Packed::bits) {
        is_whole = true;
        raised = field.bits.shift;
        bytes = (word >> (8 * pair)) & (((1U << Packed::bits) - 1) * 0x00010001U << raised);
      } else {
        bytes |= field.bits.read(word, formats::each_byte);
      }
    });
    if (!Packed::has_codebook && !is_whole) {
      bytes = pair == 0 ? bytes & even_bytes : __byte_perm(bytes, 0, 0x4341);
    }
    return ptx::fma_bf16(bytes, (0x7f00U - (raised << 7)) * 0x00010001U, bias);
  }

  // All stay words, since taking them apart would wait for their load a step too early.
  std::array<std::uint32_t, Packed::code_words> codes_;
  std::array<std::uint32_t, sdk::ceil_div(Packed::step_spans* Packed::span_bytes, 4)> units_;
  std::array<std::uint32_t, sdk::ceil_div(Packed::step_groups* Packed::group_bytes, 4)> scales_;
};

}  // namespace tensoryard::cuda
