// Reading a quantized storage, packed or not, one group at a time.
#pragma once

#include "device/convert.cuh"
#include "device/panels.cuh"

namespace tensoryard::cuda {

/// What a format's codes, or its codebook's entries, exceed their levels by.
template <class Block>
inline constexpr int level_bias = Block::format.has_codebook() ? 128 : Block::format.zero_point;

/// The biased levels of the four codes in the low nibbles of `codes`, a byte each.
template <class Block>
TY_DEVICE std::uint32_t look_up(std::uint32_t codes) {
  constexpr auto table = Block::format.template codebook_as<std::uint32_t>();
  constexpr std::uint32_t bias = 0x80808080U;
  const std::uint32_t low = __byte_perm(table[0] ^ bias, table[1] ^ bias, codes & 0x7777);
  const std::uint32_t high = __byte_perm(table[2] ^ bias, table[3] ^ bias, codes & 0x7777);
  return __byte_perm(low, high, 0x3210 | ((codes >> 1) & 0x4444));
}

/// A group, ready to give the same bits as the SDK's `decode`.
template <class Block>
class Decoder {
  static constexpr bool has_offset = Panels<Block>::has_offsets;
  static constexpr bool has_codebook = Block::format.has_codebook();

 public:
  Decoder() = default;
  TY_DEVICE Decoder(const formats::GroupOf<Block>& group, float unit, float offset_unit)
      : quads_(group.quads),
        scale_(formats::group_scale<Block>(unit, group)),
        offset_(offset_unit * static_cast<float>(group.offset)) {}

  /// Values 4·index to 4·index + 3. A byte becomes a float by lying in the last places of 2^23,
  /// which is several times faster than the instruction that converts integers.
  [[nodiscard]] TY_DEVICE Vector<float, 4> quad(int index) const {
    std::uint32_t levels = quads_[index];
    if constexpr (has_codebook) {
      levels = look_up<Block>(__byte_perm(levels | (levels >> 4), 0, 0x4420));
    }
    Vector<float, 4> values;
    TY_UNROLL for (int at = 0; at < 4; ++at) {
      const float level = sdk::bits_as<float>(__byte_perm(levels, 0x4b000000U, 0x7440 + at)) -
                          (0x1p23F + level_bias<Block>);
      values[at] = has_offset ? fmaf(scale_, level, -offset_) : scale_ * level;
    }
    return values;
  }

 private:
  decltype(formats::GroupOf<Block>::quads) quads_;
  float scale_, offset_;
};

struct Weights {
  std::byte* base;
  std::int64_t columns;
  PanelLayout layout;  ///< with no steps if the storage is not packed

  static Weights of(sdk::View view) {
    Weights weights{view.base(), view.storage().columns};
    if (view.is_packed()) {
      formats::visit_format(view.dtype(), [&]<class Block>() {
        weights.layout = Panels<Block>::layout_of(view.storage());
      });
    }
    return weights;
  }

  /// The group that holds the storage's element number `element`.
  template <class Block>
  [[nodiscard]] TY_DEVICE Decoder<Block> group(std::uint64_t element) const {
    using Packed = Panels<Block>;
    float offset_unit = 0;
    if (layout.steps != 0) {
      const Packed panels{base, layout};
      const auto at = panels.place(element / columns, element % columns);
      if constexpr (Packed::has_offsets) {
        offset_unit = convert<float>(*panels.offset_unit(at));
      }
      return {panels.read(at), convert<float>(*panels.unit(at)), offset_unit};
    }
    const Block& block = static_cast<const Block*>(
        __builtin_assume_aligned(base, alignof(Block)))[element / Packed::length];
    if constexpr (Packed::has_offsets) {
      offset_unit = convert<float>(block.offset_unit);
    }
    return {formats::unpack(block, static_cast<int>(element % Packed::length / Packed::group)),
            convert<float>(block.unit), offset_unit};
  }
};

}  // namespace tensoryard::cuda
