// Any block format as f32 vectors, from its `unpack`. The loops over groups are unrolled, so that
// each shift and offset in the format's description becomes a constant.
#pragma once

#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

HWY_INLINE float widen(Float16 value) {
#if TY_X86_VECTORS
  return _cvtsh_ss(value.bits);
#else
  return static_cast<float>(value);
#endif
}

/// The values of one group, a vector at a time.
template <class Block>
class GroupValues {
  static constexpr formats::Format format = Block::format;

 public:
#if TY_X86_VECTORS
  HWY_INLINE GroupValues(const Block& block, int index)
      : group_(formats::unpack(block, index)),
        scale_(splat(formats::group_scale<Block>(widen(block.unit), group_))) {
    if constexpr (format.offset_bits != 0) {
      offset_ =
          splat(widen(block.offset_unit) * static_cast<float>(static_cast<int>(group_.offset)));
    }
  }

  /// The values from `first` on.
  [[nodiscard]] HWY_INLINE Floats at(int first) const {
    const hn::Rebind<std::uint8_t, decltype(df)> bytes;
    const auto codes = load(bytes, &group_.quads[first / 4]);
    if constexpr (format.code_bits <= 4 && lanes == 16) {
      // A vector holds all the values that the group's codes can stand for.
      return hn::TableLookupLanes(scaled(hn::Load(df, real_levels.data())),
                                  hn::IndicesFromVec(df, hn::PromoteTo(di, codes)));
    } else if constexpr (format.has_codebook()) {
      const auto levels =
          hn::TableLookupBytes(load(hn::Full128<std::int8_t>(), format.codebook.data()), codes);
      return scaled(hn::ConvertTo(
          df, hn::PromoteTo(di, hn::BitCast(hn::RebindToSigned<decltype(bytes)>(), levels))));
    } else {
      return scaled(
          hn::ConvertTo(df, hn::Sub(hn::PromoteTo(di, codes), hn::Set(di, format.zero_point))));
    }
  }

 private:
  alignas(64) static constexpr std::array<float, 16> real_levels = [] {
    std::array<float, 16> levels{};
    for (int code = 0; code < 16; ++code) {
      levels[code] = static_cast<float>(format.has_codebook() ? format.codebook[code]
                                                              : code - format.zero_point);
    }
    return levels;
  }();

  [[nodiscard]] HWY_INLINE Floats scaled(Floats levels) const {
    if constexpr (format.offset_bits != 0) {
      return hn::MulSub(scale_, levels, offset_);
    } else {
      return hn::Mul(scale_, levels);
    }
  }

  formats::GroupOf<Block> group_;
  Floats scale_;
  Floats offset_;
#else
  HWY_INLINE GroupValues(const Block& block, int index) : values_(formats::decode(block, index)) {}
  [[nodiscard]] HWY_INLINE Floats at(int first) const { return load(df, &values_[first]); }

 private:
  std::array<float, format.group> values_;
#endif
};

/// Calls take(index, pair) for the first `count` values of some blocks, in order.
template <class Block>
HWY_INLINE void for_decoded(const std::byte* bytes, int64_t count, auto take) {
  constexpr formats::Format format = Block::format;
  constexpr int groups = format.groups();
  constexpr int groups_at_once = pair_length > format.group ? 2 : 1;
  const auto* block = reinterpret_cast<const Block*>(bytes);
  for (int64_t first = 0; first < count; first += format.length, ++block) {
#if TY_X86_VECTORS
#pragma GCC unroll 16
#endif
    for (int group = 0; group < groups; group += groups_at_once) {
      const GroupValues<Block> values(*block, group);
      const int64_t index = first + (int64_t{group} * format.group);
      if constexpr (groups_at_once == 2) {
        take(index, Pair{values.at(0), GroupValues<Block>(*block, group + 1).at(0)});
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
