#pragma once

#include <tensoryard/formats/grids/iq2_s.hpp>
#include <tensoryard/formats/iq2_xxs.hpp>

namespace tensoryard {

inline constexpr Dtype iq2_s = formats::gguf_dtype(22);

namespace formats {

/// 2.5625 bits a value: iq2_xs with a larger grid, and all eight signs of each point stored.
struct IQ2S {
  static constexpr Format format{.name = "iq2_s",
                                 .dtype = iq2_s,
                                 .length = 256,
                                 .group = 16,
                                 .code_bits = 4,
                                 .codebook = iq2_levels,
                                 .unit_shift = 3,
                                 .scale_bits = 5,
                                 .scale_zero = -1,
                                 .reassembles = false,
                                 .quantizes = false};

  Float16 unit;
  std::array<std::uint8_t, 32> codes;
  std::array<std::uint8_t, 32> signs;
  std::array<std::uint8_t, 8> high;
  std::array<std::uint8_t, 8> scales;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    field.scale(block.scales[group / 2], {.width = 4, .shift = 4 * (group % 2), .position = 1});
    TY_UNROLLED for (int point = 0; point < 2; ++point) {
      const int at = (2 * group) + point;
      field.point(point, block.codes[at]);
      field.point(point, block.high[at / 4], {.width = 2, .shift = 2 * (at % 4), .position = 8});
      field.signs(field.read(block.signs[at]), 8 * point);
    }
    field.template grid_codes<8>(sdk::table<iq2_s_grid>());
  }
};
static_assert(sizeof(IQ2S) == 82);

}  // namespace formats
}  // namespace tensoryard
