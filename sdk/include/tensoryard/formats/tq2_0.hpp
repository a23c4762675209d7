#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype tq2_0 = formats::gguf_dtype(35);

namespace formats {

/// 2.0625 bits a value: 256 values of -1, 0 or 1, four to a byte, and one scale.
struct TQ20 {
  static constexpr Format format{.name = "tq2_0",
                                 .dtype = tq2_0,
                                 .length = 256,
                                 .group = 32,
                                 .code_bits = 2,
                                 .zero_point = 1,
                                 .quantizes = false};

  std::array<std::uint8_t, 64> codes;
  Float16 unit;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    field.codes(&block.codes[32 * (group / 4)], {.width = 2, .shift = 2 * (group % 4)});
  }
};
static_assert(sizeof(TQ20) == 66);

}  // namespace formats
}  // namespace tensoryard
