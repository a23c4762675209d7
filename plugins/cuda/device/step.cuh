// One step of a panel in a warp's registers, and its codes as operands of `mma`.
#pragma once

#include "device/weights.cuh"

namespace tensoryard::cuda {

inline constexpr std::uint32_t pair_of_ones = 0x3f803f80U;

/// Two of 128, whose seven last places count ones.
inline constexpr std::uint32_t pair_of_128s = 0x43004300U;

/// What one lane reads of a panel's step.
template <class Block>
class Step {
  using Packed = Panels<Block>;
  using Unit = typename Packed::Unit;
  // As words, since taking them apart would wait for their load a step too early.
  using Units = Vector<std::uint32_t, sizeof(Unit)>;
  static constexpr bool has_codebook = Block::format.has_codebook();
  static constexpr int blocks = sdk::ceil_div(step_columns, Packed::length);

 public:
  TY_DEVICE Step(const Packed& panels, std::int64_t step, int lane) {
    TY_UNROLL for (int word = 0; word + 4 <= Packed::lane_words; word += 4) {
      sdk::store(&words_[word], ptx::load_once(panels.word(step, lane, word)));
    }
    if constexpr (constexpr int last = Packed::lane_words - 2; Packed::bits % 2 != 0) {
      const auto pair = *reinterpret_cast<Vector<std::uint32_t, 2>*>(panels.word(step, lane, last));
      sdk::store(&words_[last], pair);
    }
    const auto place = [&](int column) {
      return typename Packed::Place{(static_cast<std::uint64_t>(step) * step_columns) + column,
                                    static_cast<unsigned>(lane) / 4 % 8};
    };
    TY_UNROLL for (int block = 0; block < blocks; ++block) {
      const auto at = place(block * Packed::length);
      units_[block] = *reinterpret_cast<const Units*>(panels.unit(at));
      if constexpr (Packed::has_offsets) {
        offset_units_[block] = *reinterpret_cast<const Units*>(panels.offset_unit(at));
      }
    }
    TY_UNROLL for (int group = 0; group < Packed::step_groups; ++group) {
      const auto at = place(group * Packed::group);
      if constexpr (Packed::has_scales) {
        scales_[group] = *reinterpret_cast<const std::uint32_t*>(panels.scale(at));
      }
      if constexpr (Packed::has_offsets) {
        offsets_[group] = *reinterpret_cast<const std::uint32_t*>(panels.offset(at));
      }
    }
  }

  /// The `a` operand for the panel's first or second 16 rows.
  [[nodiscard]] TY_DEVICE std::array<std::uint32_t, 4> fragment(int half, int slice) const {
    return {levels(2 * half, slice, 0), levels((2 * half) + 1, slice, 0),
            levels(2 * half, slice, 1), levels((2 * half) + 1, slice, 1)};
  }

  [[nodiscard]] TY_DEVICE float scale(int group, int row) const {
    return formats::group_scale<Block>(unit_of(units_[block_of(group)], row),
                                       {.scale = (scales_[group] >> (8 * row)) & 0xffU});
  }

  [[nodiscard]] TY_DEVICE float offset(int group, int row) const {
    return unit_of(offset_units_[block_of(group)], row) *
           static_cast<float>((offsets_[group] >> (8 * row)) & 0xffU);
  }

 private:
  TY_DEVICE static int block_of(int group) { return group * Packed::group / Packed::length; }

  TY_DEVICE static float unit_of(const Units& units, int row) {
    return convert<float>(sdk::bits_as<Unit>(stored::get<Unit>(units, row)));
  }

  /// Two exact levels as bf16.
  [[nodiscard]] TY_DEVICE std::uint32_t levels(int row, int slice, int pair) const {
    std::uint32_t floats = pair_of_128s;
    std::uint32_t bias = (0xc300U + level_bias<Block>)*0x00010001U;
    Packed::each_field(row, slice, [&](typename Packed::Field field) {
      std::uint32_t word = words_[field.word];
      int shift = field.shift + (pair * field.width) - field.position;
      if constexpr (has_codebook) {  // the four pairs of a word share these two lookups
        static_assert(Packed::bits == 4);
        word = __byte_perm(look_up<Block>(word), look_up<Block>(word >> 16),
                           0x0400 + (0x0101 * (shift / 4)));
        shift = 0;
      }
      word = shift >= 0 ? word >> shift : word << -shift;
      if constexpr (has_codebook || Packed::bits == 8) {
        // The eighth bit has no place there. It picks between taking 256 and 128 away.
        static_assert(level_bias<Block> == 128);
        floats = ptx::mask_and_flip(word, 0x007f007fU, floats);
        bias = ptx::mask_and_flip(word, 0x00800080U, bias);
      } else {
        floats = ptx::mask_and_flip(word, field.mask() << field.position, floats);
      }
    });
    return ptx::fma_bf16(floats, pair_of_ones, bias);
  }

  std::array<std::uint32_t, Packed::lane_words> words_;
  std::array<Units, blocks> units_, offset_units_{};
  std::array<std::uint32_t, Packed::step_groups> scales_{}, offsets_{};  // a byte for each row
};

}  // namespace tensoryard::cuda
