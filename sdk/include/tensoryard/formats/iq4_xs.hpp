#pragma once

#include <tensoryard/formats/iq4_nl.hpp>

namespace tensoryard {

inline constexpr Dtype iq4_xs = formats::gguf_dtype(23);

namespace formats {

/// 4.25 bits a value: 8 groups of nibbles that index a codebook, each with a signed 6-bit scale.
struct IQ4XS {
  static constexpr Format format{.name = "iq4_xs",
                                 .dtype = iq4_xs,
                                 .length = 256,
                                 .group = 32,
                                 .code_bits = 4,
                                 .codebook = iq4_levels,
                                 .scale_bits = 6,
                                 .scale_zero = 32};

  Float16 unit;
  std::array<std::uint8_t, 2> scales_high;
  std::array<std::uint8_t, 4> scales_low;
  std::array<std::uint8_t, 128> codes;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    split_nibbles(&block.codes[16 * group], field);
    field.scale(block.scales_low[group / 2], {.width = 4, .shift = 4 * (group % 2)});
    field.scale(block.scales_high[group / 4],
                {.width = 2, .shift = 2 * (group % 4), .position = 4});
  }
};
static_assert(sizeof(IQ4XS) == 136);

}  // namespace formats
}  // namespace tensoryard
