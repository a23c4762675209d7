// Reading a panel of quantized weights as vectors, one column to a lane.
#pragma once

#include "tuned/simd/block_panels.hpp"

#if TY_X86_VECTORS
HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

/// Codes come out unsigned; those of a codebook as their level plus 128.
template <PanelLayout Layout>
struct BlockLines {
  template <formats::Bits Field>
  HWY_INLINE static Words plane(const std::byte* word) {
    constexpr std::uint32_t mask =
        (((1U << Field.width) - 1) << Field.position) * formats::each_byte;
    Words bits = load(du, word);
    if constexpr (Field.shift > Field.position) {
      bits = hn::ShiftRight<Field.shift - Field.position>(bits);
    } else if constexpr (Field.shift < Field.position) {
      bits = hn::ShiftLeft<Field.position - Field.shift>(bits);
    }
    return Field.width == 8 ? bits : hn::And(bits, hn::Set(du, mask));
  }

  /// Four codes in each lane. `lines` is one half of a step's first line.
  template <int Quad>
  HWY_INLINE static Words quad(const std::byte* lines) {
    constexpr auto low = Layout.low(Quad);
    Words codes = plane<low.bits>(lines + (low.word * 2 * vector_bytes));
    if constexpr (Layout.high_bits() != 0) {
      constexpr auto high = Layout.high(Quad);
      codes = hn::Or(codes, plane<high.bits>(lines + (high.word * 2 * vector_bytes)));
    }
    if constexpr (Layout.has_codebook) {
      alignas(16) static constexpr auto unsigned_levels = [] {
        std::array<std::uint8_t, 16> levels{};
        std::ranges::transform(Layout.codebook, levels.begin(),
                               [](int level) { return level + 128; });
        return levels;
      }();
      codes = hn::TableLookupBytes(
          hn::LoadDup128(hn::Repartition<std::uint8_t, decltype(df)>(), unsigned_levels.data()),
          codes);
    }
    return codes;
  }

  HWY_INLINE static Pair units(const std::byte* from) {
    return {widen_f16(load(dh, from)), widen_f16(load(dh, from + (2 * lanes)))};
  }

  /// A group's scales or offsets, as multiples of the units.
  template <bool AreOffsets>
  HWY_INLINE static Pair multiples(const std::byte* from) {
    const auto half = [](const std::byte* bytes) TY_LAMBDA {
      if constexpr (Layout.shares_byte) {
        const Ints both_fields =
            hn::PromoteTo(di, load(hn::Rebind<std::uint8_t, decltype(di)>(), bytes));
        return hn::ConvertTo(df, AreOffsets ? hn::ShiftRight<4>(both_fields)
                                            : hn::And(both_fields, hn::Set(di, 15)));
      } else {
        return hn::ConvertTo(
            df, hn::PromoteTo(di, load(hn::Rebind<std::int8_t, decltype(di)>(), bytes)));
      }
    };
    return {half(from), half(from + lanes)};
  }

  HWY_INLINE static Pair scales(const std::byte* block, int group) {
    return Layout.has_scales ? units(block) * multiples<false>(block + Layout.scales(group))
                             : units(block);
  }

  HWY_INLINE static Pair offsets(const std::byte* block, int group) {
    return Layout.has_offsets ? units(block + PanelLayout::offset_units()) *
                                    multiples<true>(block + Layout.offsets(group))
                              : both(splat(0));
  }
};

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
#endif
