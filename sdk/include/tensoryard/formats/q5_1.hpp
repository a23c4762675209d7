#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype q5_1 = formats::gguf_dtype(7);

namespace formats {

/// 6 bits a value: 32 nibbles, a fifth bit for each, a scale and a minimum.
struct Q51 {
  static constexpr Format format{.name = "q5_1",
                                 .dtype = q5_1,
                                 .length = 32,
                                 .group = 32,
                                 .code_bits = 5,
                                 .offset = Offset::added};

  Float16 unit;
  Float16 offset_unit;
  std::array<std::uint8_t, 4> high;
  std::array<std::uint8_t, 16> codes;

  TY_PORTABLE static void fields(auto& block, int /*group*/, auto field) {
    field.unit(block.unit);
    field.offset_unit(block.offset_unit);
    split_nibbles(block.codes.data(), field);
    field.adjacent_codes(block.high.data(), {.width = 1, .position = 4});
  }
};
static_assert(sizeof(Q51) == 24);

}  // namespace formats
}  // namespace tensoryard
