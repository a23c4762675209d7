#pragma once

#include <tensoryard/formats/block.hpp>
#include <tensoryard/formats/grids/iq3_s.hpp>

namespace tensoryard {

inline constexpr Dtype iq3_s = formats::gguf_dtype(21);

namespace formats {

/// 3.4375 bits a value: iq3_xxs with a larger grid, and every sign stored.
struct IQ3S {
  static constexpr Format format{
      .name = "iq3_s",
      .dtype = iq3_s,
      .length = 256,
      .group = 32,
      .code_bits = 4,
      .codebook = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15},
      .scale_bits = 5,
      .scale_zero = -1,
      .reassembles = false,
      .quantizes = false};

  Float16 unit;
  std::array<std::uint8_t, 64> codes;
  std::array<std::uint8_t, 8> high;
  std::array<std::uint8_t, 32> signs;
  std::array<std::uint8_t, 4> scales;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    field.scale(block.scales[group / 2], {.width = 4, .shift = 4 * (group % 2), .position = 1});
    TY_UNROLLED for (int point = 0; point < 8; ++point) {
      field.point(point, block.codes[(8 * group) + point]);
      field.point(point, block.high[group], {.width = 1, .shift = point, .position = 8});
    }
    field.template grid_codes<4>(sdk::table<iq3_s_grid>());
    TY_UNROLLED for (int part = 0; part < 4; ++part) {
      field.signs(field.read(block.signs[(4 * group) + part]), 8 * part);
    }
  }
};
static_assert(sizeof(IQ3S) == 110);

}  // namespace formats
}  // namespace tensoryard
