#pragma once

#include <tensoryard/formats/block.hpp>
#include <tensoryard/formats/grids/iq2_xxs.hpp>

namespace tensoryard {

inline constexpr Dtype iq2_xxs = formats::gguf_dtype(16);

namespace formats {

inline constexpr Codebook iq2_levels{8, 25, 43, 0, 0, 0, 0, 0, -8, -25, -43};

/// 2.0625 bits a value: 8 groups of four grid points with signs, each group with an odd scale.
struct IQ2XXS {
  static constexpr Format format{.name = "iq2_xxs",
                                 .dtype = iq2_xxs,
                                 .length = 256,
                                 .group = 32,
                                 .code_bits = 4,
                                 .codebook = iq2_levels,
                                 .unit_shift = 3,
                                 .scale_bits = 5,
                                 .scale_zero = -1,
                                 .reassembles = false,
                                 .quantizes = false};

  Float16 unit;
  /// For each group, its points; then their signs and its scale.
  std::array<std::array<std::uint8_t, 4>, 16> codes;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    const auto& rest = block.codes[(2 * group) + 1];
    field.unit(block.unit);
    field.scale(rest, {.width = 4, .shift = 28, .position = 1});
    TY_UNROLLED for (int point = 0; point < 4; ++point) {
      field.point(point, block.codes[2 * group][point]);
      field.signs(field.read(rest, {.width = 7, .shift = 7 * point}), 8 * point, 7);
    }
    field.template grid_codes<8>(sdk::table<iq2_xxs_grid>());
  }
};
static_assert(sizeof(IQ2XXS) == 66);

}  // namespace formats
}  // namespace tensoryard
