// Floats narrower than f32. Narrowing rounds to nearest even and keeps subnormals.
#pragma once

#include <cstdint>
#include <tensoryard/sdk/portable.hpp>

namespace tensoryard {

/// A float with fewer exponent bits than f32. Without infinities, it saturates, and only the
/// pattern of all ones is NaN.
template <class Bits, int Mantissa, bool HasInfinity>
struct NarrowFloat {
  Bits bits;

  NarrowFloat() = default;

  TY_PORTABLE explicit NarrowFloat(float value) {
    const auto wide = sdk::bits_as<std::uint32_t>(value);
    const std::uint32_t size = wide & 0x7fffffffU;
    std::uint32_t narrow = all_ones;
    if (size < rebias + (1U << 23)) {
      // Adding a float whose last place is our smallest subnormal does the rounding.
      constexpr std::uint32_t anchor = rebias + ((dropped + 1) << 23);
      narrow =
          sdk::bits_as<std::uint32_t>(sdk::bits_as<float>(size) + sdk::bits_as<float>(anchor)) -
          anchor;
    } else if (size <= 0x7f800000U) {
      const std::uint32_t half = (1U << (dropped - 1)) - 1 + ((size >> dropped) & 1);
      const std::uint32_t rounded = (size - rebias + half) >> dropped;
      narrow = rounded < largest ? rounded : largest;
    }
    bits = static_cast<Bits>(narrow | (wide >> 31 << sign_bit));
  }

  TY_PORTABLE explicit operator float() const {
    const std::uint32_t narrow = bits & all_ones;
    std::uint32_t size = (narrow << dropped) + rebias;
    if (narrow < (1U << Mantissa)) {
      constexpr std::uint32_t smallest_normal = rebias + (1U << 23);
      size = sdk::bits_as<std::uint32_t>(sdk::bits_as<float>(size + (1U << 23)) -
                                         sdk::bits_as<float>(smallest_normal));
    } else if (narrow >= (HasInfinity ? largest : all_ones)) {
      size |= 0x7f800000U;
    }
    return sdk::bits_as<float>(size | (std::uint32_t{bits} >> sign_bit << 31));
  }

 private:
  static constexpr std::uint32_t sign_bit = (8 * sizeof(Bits)) - 1;
  static constexpr std::uint32_t dropped = 23 - Mantissa;
  static constexpr std::uint32_t rebias = (128 - (1U << (sign_bit - Mantissa - 1))) << 23;
  static constexpr std::uint32_t all_ones = (1U << sign_bit) - 1;
  static constexpr std::uint32_t largest =
      HasInfinity ? all_ones >> Mantissa << Mantissa : all_ones - 1;
};

using Float16 = NarrowFloat<std::uint16_t, 10, true>;
using Float8E5M2 = NarrowFloat<std::uint8_t, 2, true>;
using Float8E4M3 = NarrowFloat<std::uint8_t, 3, false>;

/// The upper half of an f32.
struct Bfloat16 {
  std::uint16_t bits;

  Bfloat16() = default;

  TY_PORTABLE explicit Bfloat16(float value) {
    const auto wide = sdk::bits_as<std::uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<std::uint16_t>(
        (is_nan ? wide | 0x400000U : wide + 0x7fffU + ((wide >> 16) & 1)) >> 16);
  }

  TY_PORTABLE explicit operator float() const {
    return sdk::bits_as<float>(std::uint32_t{bits} << 16);
  }
};

}  // namespace tensoryard
