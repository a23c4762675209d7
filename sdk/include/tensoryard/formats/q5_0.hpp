#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype q5_0 = formats::gguf_dtype(6);

namespace formats {

/// 5.5 bits a value: 32 nibbles, a fifth bit for each, and one scale.
struct Q50 {
  static constexpr Format format{
      .name = "q5_0", .dtype = q5_0, .length = 32, .group = 32, .code_bits = 5, .zero_point = 16};

  Float16 unit;
  std::array<std::uint8_t, 4> high;
  std::array<std::uint8_t, 16> codes;

  TY_PORTABLE static void fields(auto& block, int /*group*/, auto field) {
    field.unit(block.unit);
    split_nibbles(block.codes.data(), field);
    field.adjacent_codes(block.high.data(), {.width = 1, .position = 4});
  }
};
static_assert(sizeof(Q50) == 22);

}  // namespace formats
}  // namespace tensoryard
