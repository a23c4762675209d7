// A format is a struct with a block's bytes, a `format` constant, and a `fields` function that says
// where each group's bits lie. Everything else is written once, here, over that description.
#pragma once

#include <tensoryard/formats/fields.hpp>

namespace tensoryard::formats {

template <class Block>
using GroupOf = Group<Block::format.group>;

template <class Block>
using UnitOf = UnitType<Block::format.unit>;

template <class Block>
TY_PORTABLE GroupOf<Block> unpack(const Block& block, int index) {
  GroupOf<Block> group;
  Block::fields(block, index, FieldReader<Block::format.group>{group});
  return group;
}

/// Writes a group, with its units, into a block that started as zeros.
template <class Block>
TY_PORTABLE void assemble(Block& block, int index, const GroupOf<Block>& group) {
  Block::fields(block, index, FieldWriter<Block::format.group>{group});
}

// What follows needs only `Block::format`, so it serves any struct that has one.

/// The signed 8-bit integer that a code stands for, before any zero point of its group.
template <class Block>
TY_PORTABLE int level(int code) {
  if constexpr (Block::format.has_codebook()) {
    // Two words and a shift, since a table would land in a GPU's slow local memory.
    constexpr auto words = Block::format.template codebook_as<std::uint64_t>();
    return static_cast<std::int8_t>((code < 8 ? words[0] : words[1]) >> (8 * (code & 7)));
  } else {
    return code - Block::format.zero_point;
  }
}

template <class Block>
TY_PORTABLE float unit_of(const GroupOf<Block>& group) {
  return unit_value<Block::format.unit>(group.unit);
}

template <int Length>
TY_PORTABLE float offset_unit_of(const Group<Length>& group) {
  return unit_value<Unit::f16>(group.offset_unit);
}

/// What a group's levels are multiplied by, given its stored unit as a float.
template <class Block>
TY_PORTABLE float group_scale(float unit, const GroupOf<Block>& group) {
  if constexpr (Block::format.scale_bits == 0) {
    return unit;
  } else {
    constexpr float factor = 1.0F / (1 << Block::format.unit_shift);
    return unit * factor *
           static_cast<float>(static_cast<int>(group.scale) - Block::format.scale_zero);
  }
}

/// What is taken from a group's scaled levels, given its stored offset unit as a float.
template <class Block>
TY_PORTABLE float group_offset(float offset_unit, const GroupOf<Block>& group) {
  if constexpr (Block::format.offset == Offset::multiple) {
    return offset_unit * static_cast<float>(group.offset);
  } else {
    return Block::format.offset == Offset::added ? -offset_unit : 0;
  }
}

/// What is taken from a group's levels before they are scaled.
template <class Block>
TY_PORTABLE int group_zero_point(const GroupOf<Block>& group) {
  return Block::format.offset == Offset::zero_point ? static_cast<int>(group.offset) : 0;
}

/// Where there is an offset, every product is exact in f32, so fusing them changes no bit.
template <class Block>
TY_PORTABLE std::array<float, Block::format.group> values_of(const GroupOf<Block>& group) {
  const float scale = group_scale<Block>(unit_of<Block>(group), group);
  const float offset = group_offset<Block>(offset_unit_of(group), group);
  const int zero_point = group_zero_point<Block>(group);
  std::array<float, Block::format.group> values;
  for (int at = 0; at < Block::format.group; ++at) {
    values[at] = (scale * static_cast<float>(level<Block>(group.code(at)) - zero_point)) - offset;
  }
  return values;
}

template <class Block>
TY_PORTABLE std::array<float, Block::format.group> decode(const Block& block, int index) {
  return values_of<Block>(unpack(block, index));
}

}  // namespace tensoryard::formats
