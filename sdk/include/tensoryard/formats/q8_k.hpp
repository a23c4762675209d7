#pragma once

#include <tensoryard/formats/q8_0.hpp>

namespace tensoryard {

inline constexpr Dtype q8_k = formats::gguf_dtype(15);

namespace formats {

/// 9.125 bits a value: 256 signed bytes, an f32 scale, and sums that decoding ignores.
struct Q8K {
  static constexpr Format format{.name = "q8_k",
                                 .dtype = q8_k,
                                 .length = 256,
                                 .group = 32,
                                 .code_bits = 8,
                                 .zero_point = 128,
                                 .unit = Unit::f32,
                                 .reassembles = false};

  float unit;
  std::array<std::uint8_t, 256> codes;
  std::array<std::int16_t, 16> sums;  ///< of each 16 codes

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    field.codes(&block.codes[32 * group], {.width = 8, .is_signed = true});
  }

  TY_PORTABLE bool quantize(const float* values) {
    unit = round_to_bytes(values, codes);
    for (int part = 0; part < 16; ++part) {
      sums[part] = static_cast<std::int16_t>(sum_of_signed(&codes[16 * part], 16));
    }
    return unit < 0x1p127F;
  }
};
static_assert(sizeof(Q8K) == 292);

}  // namespace formats
}  // namespace tensoryard
