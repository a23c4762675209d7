// Any block format as f32 vectors, from its description. The loops over groups are unrolled, so
// that each shift and offset in the format's description becomes a constant.
#pragma once

#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

#if TY_X86_VECTORS
/// The values of one group, a vector at a time. It reads the format's fields straight into lanes.
template <class Block>
class GroupValues {
  static constexpr formats::Format format = Block::format;
  /// A vector can hold all the values that the group's codes stand for.
  static constexpr bool has_table = format.code_bits <= 4 && lanes == 16;

 public:
  HWY_INLINE GroupValues(const Block& block, Pair units, int index) : scale_(units.a) {
    codes_.fill(hn::Zero(du));
    formats::GroupOf<Block> group;
    Block::fields(block, index, Reader{{group}, codes_});
    if constexpr (format.scale_bits != 0) {
      scale_ = hn::Mul(scale_, hn::ConvertTo(df, hn::Set(di, static_cast<int>(group.scale) -
                                                                 format.scale_zero)));
    }
    if constexpr (format.offset_bits != 0) {
      offset_ = hn::Mul(units.b, hn::ConvertTo(df, hn::Set(di, static_cast<int>(group.offset))));
    }
  }

  /// The values from `first` on.
  [[nodiscard]] HWY_INLINE Floats at(int first) const {
    const Ints codes = hn::BitCast(di, codes_[first / lanes]);
    if constexpr (has_table) {
      return hn::TableLookupLanes(scaled(load(df, levels.data())), hn::IndicesFromVec(df, codes));
    } else if constexpr (format.has_codebook()) {
      const auto indices = hn::IndicesFromVec(df, codes);
      return scaled(hn::IfThenElse(hn::RebindMask(df, hn::Lt(codes, hn::Set(di, lanes))),
                                   hn::TableLookupLanes(load(df, levels.data()), indices),
                                   hn::TableLookupLanes(load(df, &levels[lanes]), indices)));
    } else {
      return scaled(hn::ConvertTo(
          df, format.code_bits == 8 ? codes : hn::Sub(codes, hn::Set(di, format.zero_point))));
    }
  }

 private:
  using Codes = std::array<Words, format.group / lanes>;

  struct Reader : formats::FieldReader<format.group> {
    Codes& vectors;

    void codes(const std::uint8_t* bytes, formats::Bits bits, int first = 0,
               int count = format.group) {
#pragma GCC unroll 4
      for (int at = 0; at < count; at += lanes) {
        Words& vector = vectors[(first + at) / lanes];
        if constexpr (format.code_bits == 8) {  // signed, and so already levels
          vector = hn::BitCast(
              du, hn::PromoteTo(di, load(hn::Rebind<std::int8_t, decltype(df)>(), bytes + at)));
        } else {
          Words field =
              hn::PromoteTo(du, load(hn::Rebind<std::uint8_t, decltype(df)>(), bytes + at));
          const int right = bits.shift - bits.position;
          field = right > 0 ? hn::ShiftRightSame(field, right) : hn::ShiftLeftSame(field, -right);
          // A lookup ignores all but the lowest four bits.
          vector = has_table && bits.width == 4
                       ? field
                       : hn::OrAnd(vector, field,
                                   hn::Set(du, ((1U << bits.width) - 1) << bits.position));
        }
      }
    }
  };

  static constexpr std::array<float, 16> levels = [] {
    std::array<float, 16> all{};
    for (int code = 0; code < 16; ++code) {
      all[code] = static_cast<float>(format.has_codebook() ? format.codebook[code]
                                                           : code - format.zero_point);
    }
    return all;
  }();

  [[nodiscard]] HWY_INLINE Floats scaled(Floats values) const {
    if constexpr (format.offset_bits != 0) {
      return hn::MulSub(scale_, values, offset_);
    } else {
      return hn::Mul(scale_, values);
    }
  }

  Codes codes_;
  Floats scale_;
  Floats offset_;
};
#else
template <class Block>
class GroupValues {
 public:
  HWY_INLINE GroupValues(const Block& block, Pair /*units*/, int index)
      : values_(formats::decode(block, index)) {}
  [[nodiscard]] HWY_INLINE Floats at(int first) const { return load(df, &values_[first]); }

 private:
  std::array<float, Block::format.group> values_;
};
#endif

/// The unit and the offset unit, each in every lane.
template <class Block>
HWY_INLINE Pair units_of(const Block& block) {
  Pair units = both(widen_f16(hn::Set(dh, block.unit.bits)));
  if constexpr (Block::format.offset_bits != 0) {
    units.b = widen_f16(hn::Set(dh, block.offset_unit.bits));
  }
  return units;
}

/// Calls take(index, pair) for the first `count` values of some blocks, in order.
template <class Block>
HWY_INLINE void for_decoded(const std::byte* bytes, int64_t count, auto take) {
  constexpr formats::Format format = Block::format;
  constexpr int groups = format.groups();
  constexpr int groups_at_once = pair_length > format.group ? 2 : 1;
  const auto* block = reinterpret_cast<const Block*>(bytes);
  for (int64_t first = 0; first < count; first += format.length, ++block) {
    const Pair units = units_of(*block);
#if TY_X86_VECTORS
#pragma GCC unroll 16
#endif
    for (int group = 0; group < groups; group += groups_at_once) {
      const GroupValues<Block> values(*block, units, group);
      const int64_t index = first + (int64_t{group} * format.group);
      if constexpr (groups_at_once == 2) {
        take(index, Pair{values.at(0), GroupValues<Block>(*block, units, group + 1).at(0)});
      } else {
        for (int at = 0; at < format.group; at += pair_length) {
          take(index + at, Pair{values.at(at), values.at(at + lanes)});
        }
      }
    }
  }
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
