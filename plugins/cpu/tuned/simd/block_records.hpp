// Activations for quantized weights: 16-bit integers (accurate) or 8-bit ones (fast), with a scale
// for each step of 32.
//
// On AVX-512 that scale is a power of two, which is applied without taking a turn from the dot
// products on AMD's CPUs. Eight bits cannot spare the one that this may waste, so their scales also
// have a factor for each span of four steps, which makes the largest step fit exactly.
//
// Their sums are under 2^22, and so can be kept in the mantissa of a float, the anchor, whose last
// place is worth the step's scale. One subtraction then both converts a sum and scales it.
#pragma once

#include "tuned/simd/tiles.hpp"

#if TY_BLOCK_ENGINES
HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

inline constexpr int span_steps = 4;

template <class Code>
struct Record {
  static constexpr bool has_spans = TY_AVX512 && sizeof(Code) == 1;

  /// 16-bit codes lie in the order 0, 2, 1, 3 within each four, to meet even and odd bytes.
  std::array<Code, step_length> codes;
  /// With spans, its anchor; otherwise on AVX-512, its exponent. NaN if a value is not finite.
  float scale;
  /// With spans: under 2, unless values are too large for any anchor. The last record of a span
  /// that is followed by another has its factor over the next one's.
  float factor;
  /// For each group: with offsets, the step's scale times the sum of its codes, as a float;
  /// without, where the sum of products starts.
  std::array<std::int32_t, 2> sums;

  /// The sum of no products.
  [[nodiscard]] HWY_INLINE std::int32_t zero() const {
    return has_spans ? sdk::bits_as<std::int32_t>(scale) : 0;
  }

  /// Adds a group's sums, times its scales and the step's, to `total`.
  [[nodiscard]] HWY_INLINE Pair add_scaled(Ints left, Ints right, Pair scales, Pair total) const {
    if constexpr (has_spans) {
      return mul_add(Pair{hn::BitCast(df, left), hn::BitCast(df, right)} - both(splat(scale)),
                     scales, total);
    }
#if TY_AVX512
    const __m512 exponent = splat(scale).raw;
    scales = {{_mm512_maskz_scalef_ps(-1, scales.a.raw, exponent)},
              {_mm512_maskz_scalef_ps(-1, scales.b.raw, exponent)}};
#else
    scales = scales * both(splat(scale));
#endif
    return mul_add({hn::ConvertTo(df, left), hn::ConvertTo(df, right)}, scales, total);
  }
};

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
#endif
