#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype q8_0 = formats::gguf_dtype(8);

namespace formats {

/// A fixed rule and no search, so that every backend writes the bytes that ggml does: the largest
/// magnitude becomes 127, and halves round away from zero. Gives the step between codes, which is
/// not finite if a value is not.
template <std::size_t Length>
TY_PORTABLE float round_to_bytes(const float* values, std::array<std::uint8_t, Length>& codes) {
  std::uint32_t peak = 0;  // as bits, which order magnitudes and put NaN above them all
  for (std::size_t at = 0; at < Length; ++at) {
    const std::uint32_t size = sdk::bits_as<std::uint32_t>(values[at]) & 0x7fffffffU;
    peak = size > peak ? size : peak;
  }
  const float step = sdk::bits_as<float>(peak) / 127;
  if (peak < 0x7f800000U) {
    const float inverse = step > 0x1p-126F ? 1 / step : 0;
    for (std::size_t at = 0; at < Length; ++at) {
      const float scaled = values[at] * inverse;
      const float nudged = scaled + __builtin_copysignf(0.49999997F, scaled);
      codes[at] = static_cast<std::uint8_t>(static_cast<int>(nudged));
    }
  }
  return step;
}

TY_PORTABLE int sum_of_signed(const std::uint8_t* codes, int count) {
  int sum = 0;
  for (int at = 0; at < count; ++at) {
    sum += static_cast<std::int8_t>(codes[at]);
  }
  return sum;
}

/// 8.5 bits a value: 32 signed bytes and one scale.
struct Q80 {
  static constexpr Format format{
      .name = "q8_0", .dtype = q8_0, .length = 32, .group = 32, .code_bits = 8, .zero_point = 128};

  Float16 unit;
  std::array<std::uint8_t, 32> codes;

  TY_PORTABLE static void fields(auto& block, int /*group*/, auto field) {
    field.unit(block.unit);
    field.codes(block.codes.data(), {.width = 8, .is_signed = true});
  }

  /// False if the block cannot hold the values.
  TY_PORTABLE bool quantize(const float* values) {
    unit = Float16(round_to_bytes(values, codes));
    return is_finite(unit);
  }
};
static_assert(sizeof(Q80) == 34);

}  // namespace formats
}  // namespace tensoryard
