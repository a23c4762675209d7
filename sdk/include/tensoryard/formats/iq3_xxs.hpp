#pragma once

#include <tensoryard/formats/block.hpp>
#include <tensoryard/formats/grids/iq3_xxs.hpp>

namespace tensoryard {

inline constexpr Dtype iq3_xxs = formats::gguf_dtype(18);

namespace formats {

/// 3.0625 bits a value: 8 groups of eight grid points with signs, each group with an odd scale.
struct IQ3XXS {
  static constexpr Format format{
      .name = "iq3_xxs",
      .dtype = iq3_xxs,
      .length = 256,
      .group = 32,
      .code_bits = 4,
      .codebook = {4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62},
      .unit_shift = 2,
      .scale_bits = 5,
      .scale_zero = -1,
      .reassembles = false,
      .quantizes = false};

  Float16 unit;
  std::array<std::uint8_t, 64> codes;
  std::array<std::array<std::uint8_t, 4>, 8> rest;  ///< each group's signs and scale

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    field.scale(block.rest[group], {.width = 4, .shift = 28, .position = 1});
    TY_UNROLLED for (int point = 0; point < 8; ++point) {
      field.point(point, block.codes[(8 * group) + point]);
    }
    field.template grid_codes<4>(sdk::table<iq3_xxs_grid>());
    TY_UNROLLED for (int part = 0; part < 4; ++part) {
      field.signs(field.read(block.rest[group], {.width = 7, .shift = 7 * part}), 8 * part, 7);
    }
  }
};
static_assert(sizeof(IQ3XXS) == 98);

}  // namespace formats
}  // namespace tensoryard
