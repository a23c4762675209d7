#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype q4_0 = formats::gguf_dtype(2);

namespace formats {

/// 4.5 bits a value: 32 nibbles and one scale.
struct Q40 {
  static constexpr Format format{
      .name = "q4_0", .dtype = q4_0, .length = 32, .group = 32, .code_bits = 4, .zero_point = 8};

  Float16 unit;
  std::array<std::uint8_t, 16> codes;

  TY_PORTABLE static void fields(auto& block, int /*group*/, auto field) {
    field.unit(block.unit);
    split_nibbles(block.codes.data(), field);
  }
};
static_assert(sizeof(Q40) == 18);

}  // namespace formats
}  // namespace tensoryard
