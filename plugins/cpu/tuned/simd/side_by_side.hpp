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
/// Permutes 64 entries at a time, which takes less than a gather even from the largest grid. Each
/// load of the table serves four vectors.
template <std::size_t Size>
HWY_INLINE std::array<Words, 4> permuted(const std::uint16_t* table, const Lanes* indices) {
  std::array<Words, 4> entries;
  if constexpr (Size == 64) {
    Words low = load(du, table);
    Words high = load(du, table + 32);
    asm volatile("" : "+v"(low.raw), "+v"(high.raw));  // or they are loaded for each
    unrolled<4>([&](auto at) TY_LAMBDA {
      entries[at].raw = _mm512_permutex2var_epi16(low.raw, words_of(indices[at]).raw, high.raw);
    });
  } else {
    const auto low = permuted<Size / 2>(table, indices);
    const auto high = permuted<Size / 2>(table + (Size / 2), indices);
    unrolled<4>([&](auto at) TY_LAMBDA {
      entries[at].raw = _mm512_mask_blend_epi16(
          _mm512_test_epi16_mask(words_of(indices[at]).raw, _mm512_set1_epi16(Size / 2)),
          low[at].raw, high[at].raw);
    });
  }
  return entries;
}
#endif

/// The points of a grid that a block uses. They are collected first, and looked up all at once.
struct Lookups {
  std::array<Lanes, 32> pairs;  ///< indices in both halves of each lane, and then their entries
  int count = 0;
  const std::uint16_t* table = nullptr;
  void (*resolve)(Lookups&) = nullptr;

  template <std::size_t Size>
  HWY_NOINLINE static void resolve_in(Lookups& all) {
#if TY_AVX512
    for (int first = 0; first < all.count; first += 4) {
      const auto entries = permuted<Size>(all.table, &all.pairs[first]);
      unrolled<4>([&](auto at) TY_LAMBDA { all.pairs[first + at] = lanes_of(entries[at]); });
    }
#else
    auto* const halves = reinterpret_cast<std::byte*>(all.pairs.data());
    const std::uint16_t* const table = all.table;
#pragma GCC unroll 8
    for (int64_t at = 0, end = all.count * int64_t{sizeof(Lanes)}; at < end; at += 2) {
      sdk::store(halves + at, table[sdk::load<std::uint16_t>(halves + at)]);
    }
#endif
  }
};

/// One block from each of `lanes` rows, as a source for the SDK's reader.
struct SideBySide {
  using Word = Lanes;

  const Lanes* words;
  const std::byte* shown;  ///< the block whose members `fields` points to
  int lead;                ///< bytes in `words` before the block's first
  Lookups& lookups;
  int group;
  bool collects;  ///< only fills `lookups`

  template <int Bytes>
  Lanes load(const void* from) const {
    const int64_t at = lead + (static_cast<const std::byte*>(from) - shown);
    const int shift = 8 * static_cast<int>(at & 3);
    const Lanes low = words[at >> 2] >> shift;
    return shift + (8 * Bytes) > 32 ? low | (words[(at >> 2) + 1] << (32 - shift)) : low;
  }

  template <int Count, std::size_t Size>
  void look_up(const std::array<std::uint16_t, Size>& table, std::array<Lanes, 8>& indices) const {
    unrolled<Count / 2>([&](auto pair) TY_LAMBDA {
      Lanes& both = lookups.pairs[(group * Count / 2) + pair];
      if (collects) {
        both = indices[2 * pair] | (indices[(2 * pair) + 1] << 16);
      } else {
        indices[2 * pair] = both & 0xffff;
        indices[(2 * pair) + 1] = both >> 16;
      }
    });
    if (collects) {
      lookups.count = (group + 1) * Count / 2;
      lookups.table = table.data();
      lookups.resolve = Lookups::resolve_in<Size>;
    }
  }
};

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
#endif
