#pragma once

#include <tensoryard/formats/block.hpp>
#include <tensoryard/formats/grids/iq1.hpp>

namespace tensoryard {

inline constexpr Dtype iq1_s = formats::gguf_dtype(19);

namespace formats {

/// -8, 0 and 8, nudged up by one, or down if the top bit is set.
inline constexpr Codebook iq1_levels{-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7};

/// 1.5625 bits a value: 8 groups of four grid points, each group with an odd scale and a nudge.
struct IQ1S {
  static constexpr Format format{.name = "iq1_s",
                                 .dtype = iq1_s,
                                 .length = 256,
                                 .group = 32,
                                 .code_bits = 4,
                                 .codebook = iq1_levels,
                                 .unit_shift = 3,
                                 .scale_bits = 4,
                                 .scale_zero = -1,
                                 .reassembles = false,
                                 .quantizes = false};

  Float16 unit;
  std::array<std::uint8_t, 32> codes;
  std::array<std::uint16_t, 8> high;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    field.scale(block.high[group], {.width = 3, .shift = 12, .position = 1});
    field.shared_sign(field.read(block.high[group], {.width = 1, .shift = 15}), 0, 32);
    TY_UNROLLED for (int point = 0; point < 4; ++point) {
      field.point(point, block.codes[(4 * group) + point]);
      field.point(point, block.high[group], {.width = 3, .shift = 3 * point, .position = 8});
    }
    field.template grid_codes<8>(sdk::table<iq1_grid>());
  }
};
static_assert(sizeof(IQ1S) == 50);

}  // namespace formats
}  // namespace tensoryard
