#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype q2_0 = formats::gguf_dtype(42);

namespace formats {

/// 2.25 bits a value: 64 values from -1 to 2, and one scale.
struct Q20 {
  static constexpr Format format{.name = "q2_0",
                                 .dtype = q2_0,
                                 .length = 64,
                                 .group = 32,
                                 .code_bits = 2,
                                 .zero_point = 1,
                                 .quantizes = false};

  Float16 unit;
  std::array<std::uint8_t, 16> codes;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    field.adjacent_codes(&block.codes[8 * group], {.width = 2});
  }
};
static_assert(sizeof(Q20) == 18);

}  // namespace formats
}  // namespace tensoryard
