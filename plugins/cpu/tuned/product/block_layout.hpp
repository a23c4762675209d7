// Panels of quantized weights. The layout depends on code width and scale encoding, not on format.
//
// For each block along K, a panel holds these lines, each with one entry for every column:
//   the units, then any offset units               as the format has them
//   for each group, its scale, then any offset     a byte each, or one byte for both if they fit
//   for each step of 32 codes, `code_bits` lines   32-bit words
// Byte j of a word holds bits of codes j, 4 + j, 8 + j, ..., so a shift and a mask leave four
// consecutive codes in each lane. Widths that do not divide 8 lie as a low plane and a high one.
#pragma once

#include <bit>

#include "tuned/product/product.hpp"

namespace tensoryard::cpu {

struct BlockLayout {
  int length, span, group, code_bits;
  /// Each code's level plus the format's `level_bias`; all zeros if that is the code itself.
  std::array<std::uint8_t, 16> codebook;
  formats::Unit unit;
  formats::Offset offset;
  bool has_scales, shares_byte;

  /// What makes the lowest level zero, since the dot products take unsigned codes.
  static constexpr int level_bias(const formats::Format& format) {
    return format.has_codebook() ? -std::ranges::min(format.codebook) : format.zero_point;
  }

  /// How a format is packed.
  static constexpr BlockLayout of(const formats::Format& format) {
    BlockLayout layout{.length = format.length,
                       .span = format.span,
                       .group = format.group,
                       .code_bits = format.code_bits,
                       .unit = format.unit,
                       .offset = format.offset,
                       .has_scales = format.scale_bits != 0,
                       .shares_byte = format.scale_bits == 4 && format.offset_bits == 4};
    for (int code = 0; format.has_codebook() && code < 16; ++code) {
      layout.codebook[code] = static_cast<std::uint8_t>(format.codebook[code] + level_bias(format));
    }
    return layout;
  }

  /// What any format can be made into: biased levels as bytes, and f32 scales and offsets.
  static constexpr BlockLayout bytes_of(const formats::Format& format) {
    return {.length = step_length,
            .span = format.group,
            .group = format.group,
            .code_bits = 8,
            .unit = formats::Unit::f32,
            .offset = format.has_offset() ? formats::Offset::added : formats::Offset::none};
  }

  /// The same with 16-bit levels: a quad's even ones in one line, and its odd ones in the next.
  static constexpr BlockLayout shorts_of(const formats::Format& format) {
    BlockLayout layout = bytes_of(format);
    layout.code_bits = 16;
    return layout;
  }

  [[nodiscard]] constexpr bool has_codebook() const { return codebook[0] != codebook[1]; }
  [[nodiscard]] constexpr bool has_offsets() const { return offset != formats::Offset::none; }
  [[nodiscard]] constexpr bool has_offset_units() const {
    return has_offsets() && offset != formats::Offset::zero_point;
  }
  [[nodiscard]] constexpr bool has_offset_bytes() const {
    return has_offsets() && offset != formats::Offset::added;
  }
  [[nodiscard]] constexpr int low_bits() const {
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(code_bits)));
  }
  [[nodiscard]] constexpr int high_bits() const { return code_bits - low_bits(); }
  [[nodiscard]] constexpr int steps() const { return length / step_length; }
  [[nodiscard]] constexpr int unit_bytes() const { return formats::unit_bytes(unit); }

  // Where the lines of a group or a step start within a block, in bytes for each column.
  [[nodiscard]] constexpr int units(int index) const {
    return index / (span / group) * unit_bytes() * (has_offset_units() ? 2 : 1);
  }
  [[nodiscard]] constexpr int offset_units(int index) const { return units(index) + unit_bytes(); }
  [[nodiscard]] constexpr int scales(int index) const {
    const int per_group = (has_scales ? 1 : 0) + (has_offset_bytes() && !shares_byte ? 1 : 0);
    return units(length / group) + (index * per_group);
  }
  [[nodiscard]] constexpr int offsets(int index) const {
    return scales(index) + (has_scales && !shares_byte ? 1 : 0);
  }
  [[nodiscard]] constexpr int codes(int step) const {
    return scales(length / group) + (step * code_bits * 4);
  }
  [[nodiscard]] constexpr int bytes() const { return codes(steps()); }

  /// The word of a step that holds a plane of a quad, and where in it.
  struct Place {
    int word;
    formats::Bits bits;
  };
  [[nodiscard]] constexpr Place low(int quad) const {
    return {quad * low_bits() / 8, {low_bits(), quad * low_bits() % 8}};
  }
  [[nodiscard]] constexpr Place high(int quad) const {
    return {low_bits() + (quad * high_bits() / 8),
            {high_bits(), quad * high_bits() % 8, low_bits()}};
  }
};

// Between a format's own blocks and its packed panels of `width` columns.
void pack_blocks(const Slab& slab, int width, std::byte* panel);
void extract_blocks(Dtype dtype, const std::byte* panel, int width, int column, int64_t blocks,
                    std::byte* plain);

}  // namespace tensoryard::cpu
