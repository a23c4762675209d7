#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype q4_1 = formats::gguf_dtype(3);

namespace formats {

/// 5 bits a value: 32 nibbles, a scale and a minimum.
struct Q41 {
  static constexpr Format format{.name = "q4_1",
                                 .dtype = q4_1,
                                 .length = 32,
                                 .group = 32,
                                 .code_bits = 4,
                                 .offset = Offset::added};

  Float16 unit;
  Float16 offset_unit;
  std::array<std::uint8_t, 16> codes;

  TY_PORTABLE static void fields(auto& block, int /*group*/, auto field) {
    field.unit(block.unit);
    field.offset_unit(block.offset_unit);
    split_nibbles(block.codes.data(), field);
  }
};
static_assert(sizeof(Q41) == 20);

}  // namespace formats
}  // namespace tensoryard
