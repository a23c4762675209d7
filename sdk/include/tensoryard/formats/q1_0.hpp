#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype q1_0 = formats::gguf_dtype(41);

namespace formats {

/// 1.125 bits a value: 128 signs and one scale. A sign unpacks as the code 0 or 2.
struct Q10 {
  static constexpr Format format{.name = "q1_0",
                                 .dtype = q1_0,
                                 .length = 128,
                                 .group = 32,
                                 .code_bits = 2,
                                 .zero_point = 1,
                                 .quantizes = false};

  Float16 unit;
  std::array<std::uint8_t, 16> codes;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    field.adjacent_codes(&block.codes[4 * group], {.width = 1, .position = 1});
  }
};
static_assert(sizeof(Q10) == 18);

}  // namespace formats
}  // namespace tensoryard
