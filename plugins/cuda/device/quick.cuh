// A float for the SDK's formulas, whose `sigmoid` takes the GPU's own reciprocal. That is within
// one unit in the last place, and a correctly rounded division would bound the speed.
#pragma once

#include <cmath>
#include <tensoryard/sdk/elementwise.hpp>

#include "device/ptx.cuh"

namespace tensoryard::cuda {

struct Quick {
  float value;

  template <class Number>
  TY_PORTABLE explicit Quick(Number number) : value(static_cast<float>(number)) {}

  TY_PORTABLE friend Quick operator+(Quick a, Quick b) { return Quick(a.value + b.value); }
  TY_PORTABLE friend Quick operator*(Quick a, Quick b) { return Quick(a.value * b.value); }

  /// The quarters keep the reciprocal from being subnormal, where it would be flushed.
  TY_PORTABLE friend Quick sigmoid(Quick x) {
    return Quick(0.25F * ptx::reciprocal(fmaf(std::exp(-x.value), 0.25F, 0.25F)));
  }
};

template <class Op>
inline constexpr bool has_sigmoid = sdk::Types<sdk::elementwise::Sigmoid, sdk::elementwise::Silu,
                                               sdk::elementwise::GeluTanh>::index_of<Op>() >= 0;

}  // namespace tensoryard::cuda
