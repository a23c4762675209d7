// f32 functions that are right over the whole range. Highway's leave out the ends, infinities and
// NaN.
#pragma once

#include <cmath>

#include "tuned/simd/vectors.hpp"
// Needs highway.h first.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA::math {

HWY_INLINE Floats keeping_nan(Floats x, Floats result) {
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

/// Coefficients from the highest power down.
template <std::size_t N>
HWY_INLINE Floats polynomial(Floats x, const std::array<float, N>& coefficients) {
  Floats sum = splat(coefficients[0]);
  for (std::size_t index = 1; index < N; ++index) {
    sum = hn::MulAdd(sum, x, splat(coefficients[index]));
  }
  return sum;
}

HWY_INLINE Floats within(Floats x, float low, float high) {
  return hn::IfThenElse(hn::Gt(x, splat(low)), hn::Min(x, splat(high)), splat(low));
}

HWY_INLINE Floats exp(Floats x) { return keeping_nan(x, hn::Exp(df, within(x, -105, 89))); }

HWY_INLINE Floats log(Floats x) {
  const Floats outside = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-INFINITY), splat(NAN));
  const Floats inside =
      hn::IfThenElse(hn::Eq(x, splat(INFINITY)), x, hn::Log(df, within(x, 0, 0x1.fffffep127F)));
  return hn::IfThenElse(hn::Gt(x, splat(0)), inside, outside);
}

/// Highway's reduction of an angle holds up to 39000.
HWY_INLINE bool are_modest_angles(Floats x) {
  return hn::AllTrue(df, hn::Lt(hn::Abs(x), splat(39000)));
}

HWY_INLINE Floats sin(Floats x) {
  return are_modest_angles(x) ? hn::Sin(df, x)
                              : by_lane([](float a, float) { return std::sin(a); }, x, x);
}

HWY_INLINE Floats cos(Floats x) {
  return are_modest_angles(x) ? hn::Cos(df, x)
                              : by_lane([](float a, float) { return std::cos(a); }, x, x);
}

HWY_INLINE Floats tanh(Floats x) { return keeping_nan(x, hn::Tanh(df, within(x, -20, 20))); }

HWY_INLINE Floats sigmoid(Floats x) {
  return hn::Div(splat(1), hn::Add(splat(1), exp(hn::Neg(x))));
}

/// For z >= 0, as exp(-z^2) * t * p(t) with t = 1 / (1 + z/2). p is a minimax fit over z <= 10.1,
/// past which the result underflows; its relative error is 2e-7.
HWY_INLINE Floats erfc_of_positive(Floats z) {
  constexpr std::array p{-0.0590983666F, 0.284718692F, -0.487498075F, 0.278408974F, -0.0268616751F,
                         0.202786982F,   0.243078396F, 0.282378793F,  0.282086223F};
  const Floats t = hn::Div(splat(1), hn::MulAdd(z, splat(0.5F), splat(1)));
  return hn::Mul(hn::Mul(t, polynomial(t, p)), exp(hn::Neg(hn::Mul(z, z))));
}

/// Near zero, 1 - erfc would cancel. There it is x * p(x^2), a minimax fit with error 2e-7.
HWY_INLINE Floats erf(Floats x) {
  constexpr std::array p{0.00415880932F, -0.0263602305F, 0.11273735F, -0.376119286F, 1.12837911F};
  const Floats far = hn::CopySign(hn::Sub(splat(1), erfc_of_positive(hn::Abs(x))), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.75F)), hn::Mul(x, polynomial(hn::Mul(x, x), p)),
                        far);
}

/// The chance that a standard normal value is below x.
HWY_INLINE Floats normal_cdf(Floats x) {
  const Floats tail =
      hn::Mul(splat(0.5F), erfc_of_positive(hn::Mul(hn::Abs(x), splat(0.70710678F))));
  return hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail));
}

HWY_INLINE Floats pow(Floats x, Floats y) {
  if (hn::AllTrue(df, hn::Eq(y, splat(2)))) {
    return hn::Mul(x, x);
  }
#if TY_X86_VECTORS
  // exp(y * log|x|) in f64, since the product magnifies the logarithm's error.
  const auto is_ordinary = hn::And(hn::And(hn::IsFinite(x), hn::IsFinite(y)), hn::Ne(x, splat(0)));
  if (hn::AllTrue(df, is_ordinary)) {
    const hn::Repartition<double, decltype(df)> dd;
    const hn::Half<decltype(df)> half;
    const auto power = [&](auto base, auto exponent) TY_LAMBDA {
      const auto scaled =
          hn::Mul(hn::PromoteTo(dd, exponent), hn::Log(dd, hn::Abs(hn::PromoteTo(dd, base))));
      return hn::DemoteTo(
          half, hn::Exp(dd, hn::Min(hn::Max(scaled, hn::Set(dd, -110)), hn::Set(dd, 90))));
    };
    const Floats size = hn::Combine(df, power(hn::UpperHalf(half, x), hn::UpperHalf(half, y)),
                                    power(hn::LowerHalf(x), hn::LowerHalf(y)));
    const Floats halved = hn::Mul(y, splat(0.5F));
    const Floats of_negative =
        hn::IfThenElse(hn::Eq(hn::Floor(halved), halved), size, hn::Neg(size));
    return hn::IfThenElse(hn::Gt(x, splat(0)), size,
                          hn::IfThenElse(hn::Eq(hn::Floor(y), y), of_negative, splat(NAN)));
  }
#endif
  return by_lane([](float base, float exponent) { return std::pow(base, exponent); }, x, y);
}

}  // namespace tensoryard::cpu::TY_ISA::math
HWY_AFTER_NAMESPACE();
