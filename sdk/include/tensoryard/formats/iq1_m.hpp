#pragma once

#include <tensoryard/formats/iq1_s.hpp>

namespace tensoryard {

inline constexpr Dtype iq1_m = formats::gguf_dtype(29);

namespace formats {

/// 1.75 bits a value: 16 groups of two grid points, each point with a nudge and each group with an
/// odd scale. The unit lies in the top nibbles of the scales.
struct IQ1M {
  static constexpr Format format{.name = "iq1_m",
                                 .dtype = iq1_m,
                                 .length = 256,
                                 .group = 16,
                                 .code_bits = 4,
                                 .codebook = iq1_levels,
                                 .unit_shift = 3,
                                 .scale_bits = 4,
                                 .scale_zero = -1,
                                 .reassembles = false,
                                 .quantizes = false};

  std::array<std::uint8_t, 32> codes;
  std::array<std::uint8_t, 16> high;
  std::array<std::uint16_t, 4> scales;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    TY_UNROLLED for (int part = 0; part < 4; ++part) {
      field.unit(block.scales[part], {.width = 4, .shift = 12, .position = 4 * part});
    }
    field.scale(block.scales[group / 4], {.width = 3, .shift = 3 * (group % 4), .position = 1});
    TY_UNROLLED for (int point = 0; point < 2; ++point) {
      field.point(point, block.codes[(2 * group) + point]);
      field.point(point, block.high[group], {.width = 3, .shift = 4 * point, .position = 8});
      field.shared_sign(field.read(block.high[group], {.width = 1, .shift = (4 * point) + 3}),
                        8 * point, 8);
    }
    field.template grid_codes<8>(sdk::table<iq1_grid>());
  }
};
static_assert(sizeof(IQ1M) == 56);

}  // namespace formats
}  // namespace tensoryard
