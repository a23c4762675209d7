#pragma once

#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

/// The dtypes to which R(addend + R(factor * other)) rounds. Writing the result rounds once more,
/// so the last rounding is left to that when the two are the same.
struct Roundings {
  Roundings(Dtype factor, Dtype other, Dtype addend, Dtype result)
      : product(promote(factor, other)),
        sum(promote(product, addend) == result ? f32 : promote(product, addend)) {}

  template <class Codec>
  [[nodiscard]] HWY_INLINE Pair multiply_add(Pair factor, Pair other, Pair addend) const {
    const Pair exact = Codec::round(factor * other, product) + addend;
    return std::is_same_v<Codec, AnyFloat> ? Codec::round(exact, sum) : exact;
  }

  Dtype product, sum;
};

template <class Codec>
HWY_INLINE Pair modulated(Pair x, const Strip& scale, const Strip& shift,
                          const Roundings& roundings, int64_t index, auto count) {
  const Pair factor = Codec::round(Codec::read(scale, index, count) + both(splat(1)), scale.dtype);
  return roundings.multiply_add<Codec>(x, factor, Codec::read(shift, index, count));
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
