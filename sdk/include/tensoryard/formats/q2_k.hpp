#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype q2_k = formats::gguf_dtype(10);

namespace formats {

/// 2.625 bits a value: 16 groups of 2-bit codes, each with a 4-bit scale and offset.
struct Q2K {
  static constexpr Format format{.name = "q2_k",
                                 .dtype = q2_k,
                                 .length = 256,
                                 .group = 16,
                                 .code_bits = 2,
                                 .scale_bits = 4,
                                 .offset = Offset::multiple,
                                 .offset_bits = 4};

  std::array<std::uint8_t, 16> scales;
  std::array<std::uint8_t, 64> codes;
  Float16 unit;
  Float16 offset_unit;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    field.offset_unit(block.offset_unit);
    field.codes(&block.codes[(32 * (group / 8)) + (16 * (group % 2))],
                {.width = 2, .shift = group & 6});
    field.scale(block.scales[group], {.width = 4});
    field.offset(block.scales[group], {.width = 4, .shift = 4});
  }
};
static_assert(sizeof(Q2K) == 84);

}  // namespace formats
}  // namespace tensoryard
