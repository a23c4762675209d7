#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype q6_k = formats::gguf_dtype(14);

namespace formats {

/// 6.5625 bits a value: 16 groups of 6-bit codes, each with a signed 8-bit scale.
struct Q6K {
  static constexpr Format format{.name = "q6_k",
                                 .dtype = q6_k,
                                 .length = 256,
                                 .group = 16,
                                 .code_bits = 6,
                                 .zero_point = 32,
                                 .scale_bits = 8,
                                 .scale_zero = 128};

  std::array<std::uint8_t, 128> codes;
  std::array<std::uint8_t, 64> high;
  std::array<std::uint8_t, 16> scales;
  Float16 unit;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    const int half = group / 8;
    field.unit(block.unit);
    field.codes(&block.codes[(64 * half) + (16 * (group % 4))], {.width = 4, .shift = group & 4});
    field.codes(&block.high[(32 * half) + (16 * (group % 2))],
                {.width = 2, .shift = group & 6, .position = 4});
    field.scale(block.scales[group], {.width = 8, .is_signed = true});
  }
};
static_assert(sizeof(Q6K) == 210);

}  // namespace formats
}  // namespace tensoryard
