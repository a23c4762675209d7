#pragma once

#include <tensoryard/formats/q4_k.hpp>

namespace tensoryard {

inline constexpr Dtype q5_k = formats::gguf_dtype(13);

namespace formats {

/// 5.5 bits a value: q4_k, with a fifth bit for each code.
struct Q5K {
  static constexpr Format format{.name = "q5_k",
                                 .dtype = q5_k,
                                 .length = 256,
                                 .group = 32,
                                 .code_bits = 5,
                                 .scale_bits = 6,
                                 .offset = Offset::multiple,
                                 .offset_bits = 6};

  Float16 unit;
  Float16 offset_unit;
  std::array<std::uint8_t, 12> scales;
  std::array<std::uint8_t, 32> high;
  std::array<std::uint8_t, 128> codes;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    Q4K::fields(block, group, field);
    field.codes(block.high.data(), {.width = 1, .shift = group, .position = 4});
  }
};
static_assert(sizeof(Q5K) == 176);

}  // namespace formats
}  // namespace tensoryard
