#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype q3_k = formats::gguf_dtype(11);

namespace formats {

/// 3.4375 bits a value: 16 groups of 3-bit codes, each with a signed 6-bit scale.
struct Q3K {
  static constexpr Format format{.name = "q3_k",
                                 .dtype = q3_k,
                                 .length = 256,
                                 .group = 16,
                                 .code_bits = 3,
                                 .zero_point = 4,
                                 .scale_bits = 6,
                                 .scale_zero = 32};

  std::array<std::uint8_t, 32> high;
  std::array<std::uint8_t, 64> codes;
  std::array<std::uint8_t, 8> scales_low;
  std::array<std::uint8_t, 4> scales_high;
  Float16 unit;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    field.codes(&block.codes[(32 * (group / 8)) + (16 * (group % 2))],
                {.width = 2, .shift = group & 6});
    field.codes(&block.high[16 * (group % 2)], {.width = 1, .shift = group / 2, .position = 2});
    field.scale(block.scales_low[group % 8], {.width = 4, .shift = 4 * (group / 8)});
    field.scale(block.scales_high[group % 4],
                {.width = 2, .shift = 2 * (group / 4), .position = 4});
  }
};
static_assert(sizeof(Q3K) == 110);

}  // namespace formats
}  // namespace tensoryard
