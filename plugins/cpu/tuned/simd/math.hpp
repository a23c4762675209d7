// f32 functions that are right over the whole range. Highway's leave out the ends, infinities and
// NaN.
#pragma once

#include <cmath>
#include <numbers>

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

HWY_INLINE Floats exp(Floats x) {
#if TY_X86_VECTORS
  // 2^n * p(x - n ln 2), where p is a minimax fit with error 3e-9. These minima and maxima give
  // their second operand if it is NaN, and the scaling overflows and underflows as it should.
  constexpr std::array p{0.0013814602F, 0.00836871534F, 0.0416683879F, 0.166665206F,
                         0.499999934F,  1.0F,           1.0F};
  x = hn::Min(splat(89), hn::Max(splat(-105), x));
  const Floats shifter = splat(0x1.8p23F + 254);  // leaves n, and two biases, in the low bits
  const Floats shifted = hn::MulAdd(x, splat(1.44269504F), shifter);
  const Floats n = hn::Sub(shifted, shifter);
  const Floats rest = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
#if TY_AVX512
  return {_mm512_maskz_scalef_ps(-1, polynomial(rest, p).raw, n.raw)};
#else
  const Words twice = hn::BitCast(du, shifted);
  const Words half = hn::ShiftRight<1>(twice);  // two normal powers, whose product is 2^n
  return hn::Mul(hn::Mul(polynomial(rest, p), hn::BitCast(df, hn::ShiftLeft<23>(half))),
                 hn::BitCast(df, hn::ShiftLeft<23>(hn::Sub(twice, half))));
#endif
#else
  return keeping_nan(x, hn::Exp(df, within(x, -105, 89)));
#endif
}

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

#if TY_X86_VECTORS
// Powers are worked out in f64, since a product magnifies the logarithm's error.
inline constexpr hn::Repartition<double, decltype(df)> dd;
using Doubles = hn::Vec<decltype(dd)>;

/// formula(values...) on each half of the lanes, in f64.
HWY_INLINE Floats in_f64(auto formula, auto... values) {
  constexpr hn::Half<decltype(df)> half;
  return hn::Combine(df,
                     hn::DemoteTo(half, formula(hn::PromoteTo(dd, hn::UpperHalf(half, values))...)),
                     hn::DemoteTo(half, formula(hn::PromoteTo(dd, hn::LowerHalf(values))...)));
}

/// (m * 2^e)^y, for m between the square roots of 1/2 and 2. The two series are cut at 1e-11.
HWY_INLINE Doubles power_of(Doubles m, Doubles e, Doubles y) {
  constexpr hn::RebindToUnsigned<decltype(dd)> bits;
  const auto all = [](double value) TY_LAMBDA { return hn::Set(dd, value); };
  const Doubles ratio = hn::Div(hn::Sub(m, all(1)), hn::Add(m, all(1)));
  const Doubles square = hn::Mul(ratio, ratio);
  Doubles sum = all(2 / std::numbers::ln2 / 13);
  unrolled<6>([&](auto term) TY_LAMBDA {
    sum = hn::MulAdd(sum, square, all(2 / std::numbers::ln2 / (11 - (2 * term))));
  });
  const Doubles log2 = hn::Min(hn::Max(hn::Mul(y, hn::MulAdd(sum, ratio, e)), all(-160)), all(160));
  const Doubles whole = hn::Add(log2, all(0x1.8p52));  // in its lowest bits
  const Doubles rest =
      hn::Mul(hn::Sub(log2, hn::Sub(whole, all(0x1.8p52))), all(std::numbers::ln2));
  double factorial = 362880;
  sum = all(1 / factorial);
  unrolled<9>([&](auto term) TY_LAMBDA {
    factorial /= 9 - term;
    sum = hn::MulAdd(sum, rest, all(1 / factorial));
  });
  return hn::BitCast(dd,
                     hn::Add(hn::BitCast(bits, sum), hn::ShiftLeft<52>(hn::BitCast(bits, whole))));
}

HWY_INLINE Floats whole_power(Floats x, int exponent) {
  return in_f64(
      [&](Doubles base) TY_LAMBDA {
        Doubles product = base;
        for (int factor = 1; factor < std::abs(exponent); ++factor) {
          product = hn::Mul(product, base);
        }
        return exponent < 0 ? hn::Div(hn::Set(dd, 1), product) : product;
      },
      x);
}
#endif

HWY_INLINE Floats pow(Floats x, Floats y) {
#if TY_X86_VECTORS
  if (const float first = hn::GetLane(y); std::abs(first) <= 6) {
    if (const auto whole = static_cast<int>(first);
        whole != 0 && hn::AllTrue(df, hn::Eq(y, splat(static_cast<float>(whole))))) {
      return whole_power(x, whole);
    }
  }
  const auto is_normal = hn::And(hn::IsFinite(x), hn::Ge(hn::Abs(x), splat(0x1p-126F)));
  if (hn::AllTrue(df, hn::And(is_normal, hn::IsFinite(y)))) {
    const Ints bits = hn::BitCast(di, hn::Abs(x));
    const Ints e = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(di, splat(0.70710678F))));
    const Floats size =
        in_f64([](auto... parts) TY_LAMBDA { return power_of(parts...); },
               hn::BitCast(df, hn::Sub(bits, hn::ShiftLeft<23>(e))), hn::ConvertTo(df, e), y);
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
