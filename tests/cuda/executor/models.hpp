// What the PTX ISA says that each wrapped instruction does.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <tensoryard/sdk/floats.hpp>

namespace executor {

/// The registers that each lane gives to an instruction of the whole warp.
using Registers = std::array<std::uint32_t, 6>;
using Warp = std::array<Registers, 32>;

namespace model {

/// prmt, of which `__byte_perm` uses three bits of each selector.
inline std::uint32_t byte_perm(std::uint32_t low, std::uint32_t high, std::uint32_t selectors) {
  const std::uint64_t bytes = low | (std::uint64_t{high} << 32);
  const auto picked = [&](int at) {
    return static_cast<std::uint32_t>((bytes >> (8 * ((selectors >> (4 * at)) & 7))) & 0xff);
  };
  return picked(0) | (picked(1) << 8) | (picked(2) << 16) | (picked(3) << 24);
}

/// prmt with all four bits of each selector.
inline std::uint32_t permute(std::uint32_t low, std::uint32_t high, std::uint32_t selectors) {
  const std::uint32_t bytes = byte_perm(low, high, selectors);
  const auto picked = [&](int at) {
    const std::uint32_t byte = (bytes >> (8 * at)) & 0xff;
    return ((selectors >> (4 * at)) & 8) == 0 ? byte : (byte >> 7) * 0xff;
  };
  return picked(0) | (picked(1) << 8) | (picked(2) << 16) | (picked(3) << 24);
}

/// rcp.approx.ftz, whose last place is left to the hardware.
inline float reciprocal(float value) {
  const auto flushed = [](float x) { return std::abs(x) < 0x1p-126F ? std::copysign(0.0F, x) : x; };
  return flushed(1 / flushed(value));
}

inline float widen_f16(std::uint16_t bits) {
  return static_cast<float>(std::bit_cast<tensoryard::Float16>(bits));
}

/// cvt.rn rounds to nearest even, keeps subnormals, and gives every NaN as 0x7fff.
template <class T>
std::uint32_t narrow(float value) {
  return std::isnan(value) ? 0x7fff : T(value).bits;
}

inline std::uint32_t narrow_f16(float first, float second) {
  return narrow<tensoryard::Float16>(first) | (narrow<tensoryard::Float16>(second) << 16);
}

inline std::uint32_t narrow_bf16(float first, float second) {
  return narrow<tensoryard::Bfloat16>(first) | (narrow<tensoryard::Bfloat16>(second) << 16);
}

template <class T = tensoryard::Bfloat16>
float half_of(std::uint32_t word, int half) {
  return static_cast<float>(std::bit_cast<T>(static_cast<std::uint16_t>(word >> (16 * half))));
}

inline std::uint32_t fma_bf16(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  // Rounding to an odd f32 on the way keeps the second rounding from meeting a false tie.
  const auto fused = [&](int half) {
    const double product = double{half_of(a, half)} * half_of(b, half);
    const double addend = half_of(c, half);
    const auto nearest = static_cast<float>(product + addend);
    const double rest = std::abs(product) > std::abs(addend) ? (product - nearest) + addend
                                                             : (addend - nearest) + product;
    const bool stays =
        rest == 0 || !std::isfinite(nearest) || (std::bit_cast<std::uint32_t>(nearest) & 1) != 0;
    return stays ? nearest : std::nextafter(nearest, rest > 0 ? INFINITY : -INFINITY);
  };
  return narrow_bf16(fused(0), fused(1));
}

/// One lane's result of mma.m16n8k16. A lane's registers are its four of A, and then its two of B.
/// With groupID = lane / 4 and t = lane % 4, the ISA places its elements at (row, column):
///
///   a_i: (groupID + 8·(i / 2 % 2), 2t + i % 2 + 8·(i / 4))
///   b_i: (2t + i % 2 + 8·(i / 2), groupID)
///   c_i: (groupID + 8·(i / 2), 2t + i % 2)
///
/// The order and the rounding of the sum are left to the hardware.
template <class T>
std::array<float, 4> mma(const Warp& lanes, int lane, std::array<float, 4> sums) {
  for (int i = 0; i < 4; ++i) {
    const int row = (lane / 4) + (8 * (i / 2));
    const int column = (2 * (lane % 4)) + (i % 2);
    double sum = sums[i];
    for (int k = 0; k < 16; k += 2) {
      const int t = k % 8 / 2;
      const std::uint32_t a = lanes[(4 * (row % 8)) + t][(row / 8) + (2 * (k / 8))];
      const std::uint32_t b = lanes[(4 * column) + t][4 + (k / 8)];
      sum += (double{half_of<T>(a, 0)} * half_of<T>(b, 0)) +
             (double{half_of<T>(a, 1)} * half_of<T>(b, 1));
    }
    sums[i] = static_cast<float>(sum);
  }
  return sums;
}

}  // namespace model
}  // namespace executor
