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
  /// Such codes are signed bytes in every format, and so are read as levels.
  static constexpr bool are_levels = format.zero_point == 128;

 public:
  /// `units` are the group's unit and offset unit.
  HWY_INLINE GroupValues(const Block& block, Pair units, int index) : scale_(units.a) {
    codes_.fill(hn::Zero(du));
    formats::GroupOf<Block> group;
    Block::fields(block, index, Reader{{group}, codes_});
    unrolled<format.group / lanes>([&](auto at) TY_LAMBDA {
      // Nothing is left of this where the reader put every code in lanes itself.
      const auto eight = [&](int quad) {
        return group.quads[quad] | (std::uint64_t{group.quads[quad + 1]} << 32);
      };
      const std::uint64_t low = eight(at * lanes / 4);
      const std::uint64_t high = lanes == 16 ? eight((at * lanes / 4) + 2) : 0;
      if (__builtin_constant_p(low | high) == 0 || (low | high) != 0) {
        codes_[at] =
            hn::Or(codes_[at],
                   hn::PromoteTo(du, hn::Vec<decltype(byte_a_lane)>{_mm_set_epi64x(high, low)}));
      }
    });
    if constexpr (format.scale_bits != 0) {
      scale_ = hn::Mul(scale_, real(static_cast<int>(group.scale) - format.scale_zero));
    }
    if constexpr (format.offset == formats::Offset::multiple) {
      offset_ = hn::Mul(units.b, real(static_cast<int>(group.offset)));
    } else {
      offset_ =
          format.offset == formats::Offset::added ? units.b : real(static_cast<int>(group.offset));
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
      return scaled(
          hn::ConvertTo(df, are_levels ? codes : hn::Sub(codes, hn::Set(di, format.zero_point))));
    }
  }

 private:
  using Codes = std::array<Words, format.group / lanes>;

  /// What it cannot read into lanes, it leaves to the SDK's reader.
  struct Reader : formats::FieldReader<format.group> {
    Codes& vectors;

    void codes(const std::uint8_t* bytes, formats::Bits bits, int first = 0,
               int count = format.group) {
      if (count < lanes) {
        formats::FieldReader<format.group>::codes(bytes, bits, first, count);
        return;
      }
      TY_UNROLLED for (int at = 0; at < count; at += lanes) {
        Words& vector = vectors[(first + at) / lanes];
        if constexpr (are_levels) {
          vector = hn::BitCast(
              du, hn::PromoteTo(di, load(hn::Rebind<std::int8_t, decltype(df)>(), bytes + at)));
        } else {
          Words field = hn::PromoteTo(du, load(byte_a_lane, bytes + at));
          const int right = bits.shift - bits.position;
          field = right > 0 ? hn::ShiftRightSame(field, right) : hn::ShiftLeftSame(field, -right);
          // A lookup ignores all but the lowest four bits.
          vector = has_table && bits.width == 4 ? field : hn::OrAnd(vector, field, mask_of(bits));
        }
      }
    }

    void adjacent_codes(const std::uint8_t* bytes, formats::Bits bits) {
      const Words shifts = hn::ShiftLeftSame(hn::Iota(du, 0), bits.width - 1);
      TY_UNROLLED for (int at = 0; at < format.group; at += lanes) {
        const int bit = at * bits.width;
        const Words all = hn::Set(du, sdk::load<std::uint32_t>(bytes + (bit / 32 * 4)));
        const Words field = hn::Shr(all, hn::Add(shifts, hn::Set(du, bit % 32)));
        vectors[at / lanes] =
            hn::OrAnd(vectors[at / lanes], hn::ShiftLeftSame(field, bits.position), mask_of(bits));
      }
    }

    void ternary_codes(const std::uint8_t* bytes, int digit, int first, int count) {
      if (count < lanes) {
        formats::FieldReader<format.group>::ternary_codes(bytes, digit, first, count);
        return;
      }
      TY_UNROLLED for (int at = 0; at < count; at += lanes) {
        const Words moved = hn::Mul(hn::PromoteTo(du, load(byte_a_lane, bytes + at)),
                                    hn::Set(du, formats::power_of_three(digit)));
        vectors[(first + at) / lanes] =
            hn::ShiftRight<8>(hn::Mul(hn::And(moved, hn::Set(du, 255)), hn::Set(du, 3)));
      }
    }

    static Words mask_of(formats::Bits bits) {
      return hn::Set(du, ((1U << bits.width) - 1) << bits.position);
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

  HWY_INLINE static Floats real(int whole) { return hn::ConvertTo(df, hn::Set(di, whole)); }

  [[nodiscard]] HWY_INLINE Floats scaled(Floats values) const {
    switch (format.offset) {
      case formats::Offset::multiple: return hn::MulSub(scale_, values, offset_);
      case formats::Offset::added: return hn::MulAdd(scale_, values, offset_);
      case formats::Offset::zero_point: return hn::Mul(scale_, hn::Sub(values, offset_));
      default: return hn::Mul(scale_, values);
    }
  }

  Codes codes_;
  Floats scale_;
  Floats offset_;
};

/// A group's unit and offset unit, each in every lane.
template <class Block>
HWY_INLINE Pair units_of(const Block& block, int index) {
  const auto group = formats::unpack(block, index);
  const auto widened = [](std::uint32_t bits) TY_LAMBDA {
    return widen_f16(hn::Set(dh, static_cast<std::uint16_t>(bits)));
  };
  Floats unit = Block::format.unit == formats::Unit::f16 ? widened(group.unit)
                                                         : splat(formats::unit_of<Block>(group));
  if constexpr (Block::format.unit_shift != 0) {
    unit = hn::Mul(unit, splat(1.0F / (1 << Block::format.unit_shift)));
  }
  return {unit, widened(group.offset_unit)};
}

/// Calls take(position, values) for each vector of the block. Positions are constants.
template <class Block>
HWY_INLINE void for_each_vector(const Block& block, auto take) {
  static constexpr formats::Format format = Block::format;  // GCC 16.2 crashes on capturing it
  Pair units;
  unrolled<format.groups()>([&](auto index) TY_LAMBDA {
    if constexpr (index * format.group % format.span == 0) {
      units = units_of(block, index);
    }
    const GroupValues<Block> group(block, units, index);
    unrolled<format.group / lanes>([&](auto at) TY_LAMBDA {
      take((index * format.group) + (at * lanes), group.at(at * lanes));
    });
  });
}

template <class Block>
HWY_FLATTEN HWY_NOINLINE void decode_blocks(const std::byte* bytes, int64_t count, float* values) {
  const auto* block = reinterpret_cast<const Block*>(bytes);
  for (const float* const end = values + count; values != end;
       ++block, values += Block::format.length) {
    for_each_vector(*block, [&](int at, Floats decoded) TY_LAMBDA {
      // With so little to decode, the stores would wait for their lines.
      if (Block::format.code_bits == 8 && at % 16 == 0) {
        __builtin_prefetch(values + at + 256);
      }
      store(decoded, df, values + at);
    });
  }
}
#else
template <class Block>
HWY_NOINLINE void decode_blocks(const std::byte* bytes, int64_t count, float* values) {
  constexpr formats::Format format = Block::format;
  for (int64_t group = 0; group < count / format.group; ++group) {
    sdk::store(values + (group * format.group),
               formats::decode(reinterpret_cast<const Block*>(bytes)[group / format.groups()],
                               static_cast<int>(group % format.groups())));
  }
}
#endif

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
