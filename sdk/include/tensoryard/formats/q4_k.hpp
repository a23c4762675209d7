#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype q4_k = formats::gguf_dtype(12);

namespace formats {

/// 4.5 bits a value: 8 groups of nibbles, each with a 6-bit scale and offset.
struct Q4K {
  static constexpr Format format{.name = "q4_k",
                                 .dtype = q4_k,
                                 .length = 256,
                                 .group = 32,
                                 .code_bits = 4,
                                 .scale_bits = 6,
                                 .offset = Offset::multiple,
                                 .offset_bits = 6};

  Float16 unit;
  Float16 offset_unit;
  std::array<std::uint8_t, 12> scales;
  std::array<std::uint8_t, 128> codes;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    field.offset_unit(block.offset_unit);
    field.codes(&block.codes[32 * (group / 2)], {.width = 4, .shift = 4 * (group % 2)});
    if (group < 4) {
      field.scale(block.scales[group], {.width = 6});
      field.offset(block.scales[group + 4], {.width = 6});
    } else {  // a nibble each, topped by the two bits that an earlier group left free
      field.scale(block.scales[group + 4], {.width = 4});
      field.scale(block.scales[group - 4], {.width = 2, .shift = 6, .position = 4});
      field.offset(block.scales[group + 4], {.width = 4, .shift = 4});
      field.offset(block.scales[group], {.width = 2, .shift = 6, .position = 4});
    }
  }
};
static_assert(sizeof(Q4K) == 144);

}  // namespace formats
}  // namespace tensoryard
