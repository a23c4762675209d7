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

/// Adds a line of bf16 pairs times the one pair at `x`.
HWY_INLINE void add_bf16_products(Pair& sum, Words a, Words b, const std::byte* x) {
  const Words two = hn::Set(du, sdk::load<std::uint32_t>(x));
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.a.raw) : "v"(a.raw), "v"(two.raw));
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.b.raw) : "v"(b.raw), "v"(two.raw));
}
#endif

HWY_INLINE void finish_row(const TileWork& work, int64_t row, Pair product) {
  const float* const start = work.start + (row * work.start_stride);
  store(hn::Add(product.a, load(df, start)), df, work.sums + (row * panel_width));
  store(hn::Add(product.b, load(df, start + lanes)), df, work.sums + (row * panel_width) + lanes);
}

#if TY_X86_VECTORS
/// The even or the odd 128-bit blocks of `a`, then those of `b`.
template <bool AreOdd>
HWY_INLINE Words alternate_blocks(Words a, Words b) {
#if TY_AVX512
  return {_mm512_maskz_shuffle_i32x4(-1, a.raw, b.raw, AreOdd ? 0xdd : 0x88)};
#else
  return {_mm256_permute2x128_si256(a.raw, b.raw, AreOdd ? 0x31 : 0x20)};
#endif
}
#endif

/// Transposes a square of 32-bit lanes: each 4 by 4 part, and then the parts' places.
HWY_INLINE void transpose([[maybe_unused]] std::array<Words, lanes>& rows) {
#if HWY_TARGET != HWY_SCALAR
  unrolled<2>([&](auto /*round*/) TY_LAMBDA {
    const std::array<Words, lanes> before = rows;
    unrolled<lanes / 2>([&](auto pair) TY_LAMBDA {
      constexpr int from = (pair / 2 * 4) + (pair % 2);
      rows[2 * pair] = hn::InterleaveLower(du, before[from], before[from + 2]);
      rows[(2 * pair) + 1] = hn::InterleaveUpper(du, before[from], before[from + 2]);
    });
  });
#if TY_X86_VECTORS
  unrolled<lanes / 8>([&](auto /*round*/) TY_LAMBDA {
    const std::array<Words, lanes> before = rows;
    unrolled<lanes / 2>([&](auto row) TY_LAMBDA {
      constexpr int from = (row / 4 * 8) + (row % 4);
      rows[row] = alternate_blocks<false>(before[from], before[from + 4]);
      rows[row + (lanes / 2)] = alternate_blocks<true>(before[from], before[from + 4]);
    });
  });
#endif
#endif
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
