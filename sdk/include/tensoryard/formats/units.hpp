// The floats in which blocks keep their units.
#pragma once

#include <tensoryard/sdk/floats.hpp>

namespace tensoryard::formats {

// The two 8-bit units are worth half of what their standards say, since the levels that they scale
// are 4-bit floats doubled into integers.

/// 2 to the power of `bits` - 128. As in ggml, no pattern is NaN.
struct HalfE8M0 {
  std::uint8_t bits;

  HalfE8M0() = default;
  /// Rounds down. The value must be positive and under 2^128.
  TY_PORTABLE explicit HalfE8M0(float value)
      : bits(static_cast<std::uint8_t>((sdk::bits_as<std::uint32_t>(value) >> 23) + 1)) {}

  TY_PORTABLE explicit operator float() const {
    return sdk::bits_as<float>(bits < 2 ? 0x00200000U << bits : (bits - 1U) << 23);
  }
};

/// As in ggml, the sign bit is ignored, and the pattern of a positive NaN is zero.
struct HalfE4M3 {
  std::uint8_t bits;

  HalfE4M3() = default;
  TY_PORTABLE explicit HalfE4M3(float value) : bits(Float8E4M3(2 * value).bits) {}

  /// The bits are those of an f16 that is 128 times too small.
  TY_PORTABLE explicit operator float() const {
    const auto narrow = static_cast<std::uint16_t>(bits == 0x7f ? 0 : (bits & 0x7f) << 7);
    return static_cast<float>(sdk::bits_as<Float16>(narrow)) * 128;
  }
};

enum class Unit : std::uint8_t { f16, f32, half_e8m0, half_e4m3 };

template <Unit Kind>
using UnitType = std::conditional_t<
    Kind == Unit::f16, Float16,
    std::conditional_t<Kind == Unit::f32, float,
                       std::conditional_t<Kind == Unit::half_e8m0, HalfE8M0, HalfE4M3>>>;

constexpr int unit_bytes(Unit unit) { return unit == Unit::f32 ? 4 : (unit == Unit::f16 ? 2 : 1); }

/// A unit from the low bits of a word.
template <Unit Kind>
TY_PORTABLE float unit_value(std::uint32_t bits) {
  return static_cast<float>(sdk::load<UnitType<Kind>>(&bits));
}

/// The bits of a unit near `value`.
template <Unit Kind>
TY_PORTABLE std::uint32_t unit_bits(float value) {
  std::uint32_t bits = 0;
  sdk::store(&bits, UnitType<Kind>(value));
  return bits;
}

TY_PORTABLE bool is_finite(Float16 value) { return (value.bits & 0x7c00) != 0x7c00; }

}  // namespace tensoryard::formats
