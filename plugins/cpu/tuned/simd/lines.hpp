// What the kernels that reduce lines share.
#pragma once

#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

/// The greatest of `sign` times the values, or NaN if there is one.
HWY_INLINE float peak_of(const Strip& strip, int64_t length, float sign) {
  Pair peak = both(splat(-INFINITY));
  auto has_nan = hn::IsNaN(peak.a);
  for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
    const Pair value =
        padded<AnyFloat>(AnyFloat::read(strip, index, count) * both(splat(sign)), count, -INFINITY);
    peak = {hn::Max(peak.a, value.a), hn::Max(peak.b, value.b)};
    has_nan = hn::Or(has_nan, hn::Or(hn::IsNaN(value.a), hn::IsNaN(value.b)));
  });
  const Floats peaks = hn::Max(peak.a, peak.b);
  if (!hn::AllFalse(df, has_nan)) {
    return NAN;
  }
#if !TY_REAL_VECTORS  // Highway's emulated MaxOfLanes starts from the least finite value
  if (hn::AllTrue(df, hn::Eq(peaks, splat(-INFINITY)))) {
    return -INFINITY;
  }
#endif
  return hn::GetLane(hn::MaxOfLanes(df, peaks));
}

/// Whether lines are best taken many at a time, one to each lane: they are short, or closer to each
/// other than their own elements are.
inline bool suits_lanes(int64_t length, int64_t step, int64_t lines, int64_t apart) {
  return lines >= 16 && (length < 32 || (apart != 0 && std::abs(apart) < std::abs(step)));
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
