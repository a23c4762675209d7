#pragma once

#include <tensoryard/formats/grids/iq2_xs.hpp>
#include <tensoryard/formats/iq2_xxs.hpp>

namespace tensoryard {

inline constexpr Dtype iq2_xs = formats::gguf_dtype(17);

namespace formats {

/// 2.3125 bits a value: 16 groups of two grid points with signs, each group with an odd scale.
struct IQ2XS {
  static constexpr Format format{.name = "iq2_xs",
                                 .dtype = iq2_xs,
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
  std::array<std::uint16_t, 32> codes;
  std::array<std::uint8_t, 8> scales;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    field.scale(block.scales[group / 2], {.width = 4, .shift = 4 * (group % 2), .position = 1});
    TY_UNROLLED for (int point = 0; point < 2; ++point) {
      const auto& stored = block.codes[(2 * group) + point];
      field.point(point, stored, {.width = 9});
      field.signs(field.read(stored, {.width = 7, .shift = 9}), 8 * point, 7);
    }
    field.template grid_codes<8>(sdk::table<iq2_xs_grid>());
  }
};
static_assert(sizeof(IQ2XS) == 74);

}  // namespace formats
}  // namespace tensoryard
