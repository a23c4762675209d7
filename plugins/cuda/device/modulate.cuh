// The steps of the modulation formulas, each rounded to the promoted dtype of its operands.
#pragma once

#include <tensoryard/sdk/elementwise.hpp>

#include "device/convert.cuh"

namespace tensoryard::cuda {

/// Values, and the dtype in `Set` that holds them.
template <class Set>
struct Typed {
  Chunk<float> values;
  Dtype dtype;

  TY_DEVICE static Typed from(const typename Set::Raw& raw, const Line& line) {
    return {widen<float, Set>(raw, line.dtype), line.dtype};
  }

  template <class Op>
  TY_DEVICE static Typed rounded(const Typed& a, const Typed& b) {
    Typed result{{}, a.dtype == b.dtype ? a.dtype : f32};
    TY_UNROLL for (int at = 0; at < chunk_length; ++at) {
      result.values[at] = Op::apply(a.values[at], b.values[at]);
    }
    round_to<Set>(result.dtype, result.values);
    return result;
  }

  TY_DEVICE friend Typed operator+(const Typed& a, const Typed& b) {
    return rounded<sdk::elementwise::Add>(a, b);
  }

  TY_DEVICE friend Typed operator*(const Typed& a, const Typed& b) {
    return rounded<sdk::elementwise::Mul>(a, b);
  }

  TY_DEVICE friend Typed modulated(const Typed& x, const Typed& scale, const Typed& shift) {
    return (x * (scale + Typed{{1, 1, 1, 1, 1, 1, 1, 1}, scale.dtype})) + shift;
  }
};

}  // namespace tensoryard::cuda
