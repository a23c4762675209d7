// The formats that `from_codes` writes: value = (code - zero point) * scale, with an f32 scale.
// GGUF has none like them.
#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype q2_z{TY_OWN};
inline constexpr Dtype q4_z{TY_OWN + 1};
inline constexpr Dtype q8_z{TY_OWN + 2};
inline constexpr Dtype q8_z16{TY_OWN + 3};

namespace formats {

/// Completes a format that has its name, dtype, group and code width.
constexpr Format with_zero_points(Format format) {
  format.length = 32;
  format.span = format.group;
  format.unit = Unit::f32;
  format.offset = Offset::zero_point;
  format.offset_bits = 8;
  format.quantizes = false;
  return format;
}

/// 32 unsigned codes, and for each group of them a scale and a zero point.
template <int CodeBits, int Length>
struct ZeroPointBlock {
  std::array<std::uint8_t, std::size_t{4} * CodeBits> codes;
  std::array<std::array<std::uint8_t, 4>, 32 / Length>
      units;  ///< bytes, or the block would be padded
  std::array<std::uint8_t, 32 / Length> zero_points;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.units[group]);
    field.offset(block.zero_points[group], {.width = 8});
    constexpr int bytes = Length * CodeBits / 8;
    TY_UNROLLED for (int first = 0; first < Length; first += bytes) {
      field.codes(&block.codes[bytes * group],
                  {.width = CodeBits, .shift = first / bytes * CodeBits}, first, bytes);
    }
  }
};

/// 3.25 bits a value.
struct Q2Z : ZeroPointBlock<2, 32> {
  static constexpr Format format =
      with_zero_points({.name = "q2_z", .dtype = q2_z, .group = 32, .code_bits = 2});
};

/// 5.25 bits a value.
struct Q4Z : ZeroPointBlock<4, 32> {
  static constexpr Format format =
      with_zero_points({.name = "q4_z", .dtype = q4_z, .group = 32, .code_bits = 4});
};

/// 9.25 bits a value.
struct Q8Z : ZeroPointBlock<8, 32> {
  static constexpr Format format =
      with_zero_points({.name = "q8_z", .dtype = q8_z, .group = 32, .code_bits = 8});
};

/// 10.5 bits a value.
struct Q8Z16 : ZeroPointBlock<8, 16> {
  static constexpr Format format =
      with_zero_points({.name = "q8_z16", .dtype = q8_z16, .group = 16, .code_bits = 8});
};

}  // namespace formats
}  // namespace tensoryard
