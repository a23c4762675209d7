// Reading a panel of quantized weights as vectors, one column to a lane.
#pragma once

#include "tuned/product/block_layout.hpp"
#include "tuned/simd/tiles.hpp"

#if TY_BLOCK_ENGINES
HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

/// Units, from their stored bits in each lane.
template <formats::Unit Kind>
HWY_INLINE Floats unit_values(Ints bits) {
  if constexpr (Kind == formats::Unit::f32) {
    return hn::BitCast(df, bits);
  } else if constexpr (Kind == formats::Unit::f16) {
    return widen_f16(hn::DemoteTo(dh, bits));
  } else if constexpr (Kind == formats::Unit::half_e8m0) {
    // The larger of the normal pattern, negative or zero for bits of 0 and 1, and the subnormal.
    return hn::BitCast(df, hn::Max(hn::ShiftLeft<23>(hn::Sub(bits, hn::Set(di, 1))),
                                   hn::ShiftLeft<21>(hn::Add(bits, hn::Set(di, 1)))));
  } else {
    const Ints size =
        hn::IfThenZeroElse(hn::Eq(bits, hn::Set(di, 0x7f)), hn::And(bits, hn::Set(di, 0x7f)));
    return hn::Mul(unit_values<formats::Unit::f16>(hn::ShiftLeft<7>(size)), splat(128));
  }
}

/// The biased levels of four codes in each lane.
template <BlockLayout Layout>
HWY_INLINE Words biased_levels(Words codes) {
  if constexpr (Layout.has_codebook()) {
    alignas(16) static constexpr auto levels = Layout.codebook;
    return hn::TableLookupBytes(
        hn::LoadDup128(hn::Repartition<std::uint8_t, decltype(df)>(), levels.data()), codes);
  } else {
    return codes;
  }
}

template <BlockLayout Layout>
class BlockLines {
 public:
  static constexpr int steps = Layout.steps();
  static constexpr int block_bytes = Layout.bytes() * panel_width;

  HWY_INLINE static const std::byte* codes(const std::byte* block, int step) {
    return line(block, Layout.codes(step));
  }

  /// Four biased levels in each lane. `lines` is one half of the first line of a step's codes.
  template <int Quad>
  HWY_INLINE static Words quad(const std::byte* lines) {
    constexpr auto low = Layout.low(Quad);
    Words codes = plane<low.bits>(line(lines, 4 * low.word));
    if constexpr (Layout.high_bits() != 0) {
      constexpr auto high = Layout.high(Quad);
      codes = hn::Or(codes, plane<high.bits>(line(lines, 4 * high.word)));
    }
    return biased_levels<Layout>(codes);
  }

  /// The even or the odd two of them, in 16 bits each.
  template <int Quad, int Odd>
  HWY_INLINE static Words shorts(const std::byte* lines) {
    if constexpr (Layout.code_bits == 16) {
      return load(du, line(lines, 4 * ((2 * Quad) + Odd)));
    } else if constexpr (Odd != 0) {
      const hn::Repartition<std::uint16_t, decltype(du)> halves;
      return hn::BitCast(du, hn::ShiftRight<8>(hn::BitCast(halves, quad<Quad>(lines))));
    } else {
      return hn::And(quad<Quad>(lines), hn::Set(du, 0x00ff00ff));
    }
  }

  HWY_INLINE static Pair scales(const std::byte* block, int group) {
    const Pair unit = units(line(block, Layout.units(group)));
    return Layout.has_scales ? unit * multiples<false>(line(block, Layout.scales(group))) : unit;
  }

  /// What is added to the group's scaled levels.
  HWY_INLINE static Pair addends(const std::byte* block, int group) {
    const Pair unit = units(
        line(block, Layout.has_offset_units() ? Layout.offset_units(group) : Layout.units(group)));
    if constexpr (Layout.has_offset_bytes()) {
      const Pair offsets = multiples<true>(line(block, Layout.offsets(group)));
      return {hn::NegMulAdd(unit.a, offsets.a, splat(0)),
              hn::NegMulAdd(unit.b, offsets.b, splat(0))};
    } else {
      return unit;
    }
  }

 private:
  HWY_INLINE static const std::byte* line(const std::byte* block, int64_t bytes_a_column) {
    return block + (bytes_a_column * panel_width);
  }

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

  HWY_INLINE static Pair units(const std::byte* from) {
    const auto half = [](const std::byte* stored) TY_LAMBDA {
      if constexpr (Layout.unit == formats::Unit::f32) {
        return load(df, stored);
      } else if constexpr (Layout.unit == formats::Unit::f16) {
        return widen_f16(load(dh, stored));
      } else {
        return unit_values<Layout.unit>(hn::PromoteTo(di, load(byte_a_lane, stored)));
      }
    };
    return {half(from), half(from + (lanes * Layout.unit_bytes()))};
  }

  /// A group's scales, which are signed, or its offsets, as multiples of the units.
  template <bool AreOffsets>
  HWY_INLINE static Pair multiples(const std::byte* from) {
    const auto half = [](const std::byte* bytes) TY_LAMBDA {
      const Ints fields = hn::PromoteTo(di, load(byte_a_lane, bytes));
      if constexpr (AreOffsets) {
        return Layout.shares_byte ? hn::ShiftRight<4>(fields) : fields;
      } else {
        return Layout.shares_byte
                   ? hn::And(fields, hn::Set(di, 15))
                   : hn::PromoteTo(di, load(hn::Rebind<std::int8_t, decltype(di)>(), bytes));
      }
    };
    return {hn::ConvertTo(df, half(from)), hn::ConvertTo(df, half(from + lanes))};
  }
};

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
#endif
