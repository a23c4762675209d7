// What the engines have in common.
#pragma once

#include <bit>

#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

/// A panel is a pair of vectors wide.
inline constexpr int panel_width = pair_length;
inline constexpr int vector_bytes = 4 * lanes;

/// Tile<1>::run up to Tile<Rows>::run.
template <template <int> class Tile, int Rows>
constexpr auto tiles_up_to() {
  return []<int... Index>(std::integer_sequence<int, Index...>) {
    return decltype(Engine::tiles){Tile<Index + 1>::run...};
  }(std::make_integer_sequence<int, Rows>{});
}

#if TY_AVX512
/// A pair as consecutive bf16. It flushes subnormals, as the dot product that reads them would.
/// Instructions past Highway's target are assembly, since an intrinsic would need a target of its
/// own for every caller.
HWY_INLINE Words narrow_for_dot(Pair values) {
  Words halves;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves.raw) : "v"(values.a.raw), "v"(values.b.raw));
  return halves;
}
#endif

HWY_INLINE void finish_row(const TileWork& work, int64_t row, Pair product) {
  const float* const start = work.start + (row * work.start_stride);
  store(hn::Add(product.a, load(df, start)), df, work.sums + (row * panel_width));
  store(hn::Add(product.b, load(df, start + lanes)), df, work.sums + (row * panel_width) + lanes);
}

/// Transposes a square of 32-bit lanes.
HWY_INLINE void transpose([[maybe_unused]] std::array<Words, lanes>& rows) {
#if HWY_TARGET != HWY_SCALAR
  unrolled<std::countr_zero(unsigned{lanes})>([&](auto /*round*/) TY_LAMBDA {
    const std::array<Words, lanes> before = rows;
    unrolled<lanes / 2>([&](auto row) TY_LAMBDA {
      rows[row] = hn::ConcatEven(du, before[(2 * row) + 1], before[2 * row]);
      rows[row + (lanes / 2)] = hn::ConcatOdd(du, before[(2 * row) + 1], before[2 * row]);
    });
  });
#endif
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
