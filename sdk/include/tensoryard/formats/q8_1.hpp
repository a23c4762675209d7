#pragma once

#include <tensoryard/formats/q8_0.hpp>

namespace tensoryard {

inline constexpr Dtype q8_1 = formats::gguf_dtype(9);

namespace formats {

/// 9 bits a value: q8_0, with the sum of its values, which decoding ignores.
struct Q81 {
  static constexpr Format format{.name = "q8_1",
                                 .dtype = q8_1,
                                 .length = 32,
                                 .group = 32,
                                 .code_bits = 8,
                                 .zero_point = 128,
                                 .reassembles = false};

  Float16 unit;
  Float16 sum;
  std::array<std::uint8_t, 32> codes;

  TY_PORTABLE static void fields(auto& block, int /*group*/, auto field) {
    field.unit(block.unit);
    field.codes(block.codes.data(), {.width = 8, .is_signed = true});
  }

  TY_PORTABLE bool quantize(const float* values) {
    const float step = round_to_bytes(values, codes);
    unit = Float16(step);
    sum = Float16(step * static_cast<float>(sum_of_signed(codes.data(), 32)));
    return is_finite(unit);
  }
};
static_assert(sizeof(Q81) == 36);

}  // namespace formats
}  // namespace tensoryard
