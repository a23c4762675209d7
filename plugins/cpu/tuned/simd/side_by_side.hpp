// Many blocks at once, for the SDK's reader: each vector holds the same word of all of them.
#pragma once

#include "tuned/simd/vectors.hpp"

#if TY_BLOCK_ENGINES
HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

/// The compiler's own vector type, which has all the operators of an integer.
using Lanes [[gnu::vector_size(4 * lanes)]] = std::uint32_t;

HWY_INLINE Words words_of(Lanes bits) {
  return Words{reinterpret_cast<decltype(Words::raw)>(bits)};
}
HWY_INLINE Lanes lanes_of(Words bits) { return reinterpret_cast<Lanes>(bits.raw); }

#if TY_AVX512
/// Permutes 64 entries at a time, which takes less than a gather even from the largest grid.
template <std::size_t Size>
HWY_INLINE __m512i permuted(const std::uint16_t* table, __m512i indices) {
  if constexpr (Size == 64) {
    return _mm512_permutex2var_epi16(load(du, table).raw, indices, load(du, table + 32).raw);
  } else {
    return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(indices, _mm512_set1_epi16(Size / 2)),
                                   permuted<Size / 2>(table, indices),
                                   permuted<Size / 2>(table + (Size / 2), indices));
  }
}
#endif

/// Looks up both halves of each lane.
template <std::size_t Size>
HWY_NOINLINE Lanes two_entries(const std::uint16_t* table, Lanes indices) {
#if TY_AVX512
  return lanes_of({permuted<Size>(table, words_of(indices).raw)});
#else
  const auto entry = [&](Lanes index) TY_LAMBDA {
    const Words pairs = hn::GatherIndex(du, reinterpret_cast<const std::uint32_t*>(table),
                                        hn::BitCast(di, words_of(index / 2)));
    return lanes_of(pairs) >> (16 * (index & 1));
  };
  return (entry(indices & 0xffff) & 0xffff) | (entry(indices >> 16) << 16);
#endif
}

/// One block from each of `lanes` rows, as a source for the SDK's reader.
struct SideBySide {
  using Word = Lanes;

  const Lanes* words;
  const std::byte* shown;  ///< the block whose members `fields` points to
  int lead;                ///< bytes in `words` before the block's first

  template <int Bytes>
  Lanes load(const void* from) const {
    const int64_t at = lead + (static_cast<const std::byte*>(from) - shown);
    const int shift = 8 * static_cast<int>(at & 3);
    const Lanes low = words[at >> 2] >> shift;
    return shift + (8 * Bytes) > 32 ? low | (words[(at >> 2) + 1] << (32 - shift)) : low;
  }

  template <int Count, std::size_t Size>
  static void look_up(const std::array<std::uint16_t, Size>& table, std::array<Lanes, 8>& indices) {
    unrolled<Count / 2>([&](auto pair) TY_LAMBDA {
      const Lanes entries =
          two_entries<Size>(table.data(), indices[2 * pair] | (indices[(2 * pair) + 1] << 16));
      indices[2 * pair] = entries & 0xffff;
      indices[(2 * pair) + 1] = entries >> 16;
    });
  }
};

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
#endif
