// The steps of the modulation formulas, each rounded to the promoted dtype of its operands.
#pragma once

#include <tensoryard/sdk/elementwise.hpp>

#include "device/convert.cuh"

namespace tensoryard::cuda {

/// A chunk as it is stored, in one of Floats.
struct Typed {
  static constexpr std::uint32_t ones = 0x3f803f80;
  static constexpr std::uint32_t negative_zeros = 0x80008000;

  Floats::Raw raw;
  Dtype dtype;

  TY_DEVICE static Typed rounded(const Chunk<float>& values, Dtype dtype) {
    return {narrow<Floats>(values, dtype), dtype};
  }

  [[nodiscard]] TY_DEVICE Chunk<float> values() const { return widen<float, Floats>(raw, dtype); }
  [[nodiscard]] TY_DEVICE Typed as(Dtype wanted) const {
    return wanted == dtype ? *this : rounded(values(), wanted);
  }

  /// `in_bf16` does the same to two pairs of bf16, which is several times less work.
  template <class Op, class Pairs>
  TY_DEVICE static Typed combined(const Typed& a, const Typed& b, Pairs in_bf16) {
    if (a.dtype == bf16 && b.dtype == bf16 && ptx::has_bf16()) {
      Typed result{{}, bf16};
      TY_UNROLLED for (int at = 0; at < chunk_length / 2; ++at) {
        result.raw[at] = in_bf16(a.raw[at], b.raw[at]);
      }
      return result;
    }
    Chunk<float> left = a.values();
    const Chunk<float> right = b.values();
    TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
      left[at] = Op::apply(left[at], right[at]);
    }
    return rounded(left, a.dtype == b.dtype ? a.dtype : f32);
  }

  TY_DEVICE friend Typed operator+(const Typed& a, const Typed& b) {
    return combined<sdk::elementwise::Add>(
        a, b, [](std::uint32_t x, std::uint32_t y) { return ptx::fma_bf16(x, ones, y); });
  }

  TY_DEVICE friend Typed operator*(const Typed& a, const Typed& b) {
    return combined<sdk::elementwise::Mul>(
        a, b, [](std::uint32_t x, std::uint32_t y) { return ptx::fma_bf16(x, y, negative_zeros); });
  }

  TY_DEVICE friend Typed modulated(const Typed& x, const Typed& scale, const Typed& shift) {
    return (x * (scale + rounded({1, 1, 1, 1, 1, 1, 1, 1}, scale.dtype))) + shift;
  }
};

template <class Set>
TY_DEVICE Typed fetch_typed(const Line& line, Piece piece) {
  return {fetch<Set>(line, piece), line.dtype};
}

}  // namespace tensoryard::cuda
