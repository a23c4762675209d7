// What all block formats have in common. A block is a few groups of small codes, and
//
//   value = unit * (scale - scale_zero) * level(code) - offset_unit * offset
//
// where `unit` and `offset_unit` belong to the block, and `scale` and `offset` to the group.
// A format is a struct with the block's bytes, a `format` constant, and a `fields` function that
// says where each group's bits lie. `unpack` reads through that function and `assemble` writes.
#pragma once

#include <array>
#include <cstdint>
#include <tensoryard/sdk/dense.hpp>

namespace tensoryard::formats {

constexpr Dtype gguf_dtype(int type) { return Dtype{TY_GGUF + type}; }

TY_PORTABLE bool is_finite(Float16 value) { return (value.bits & 0x7c00) != 0x7c00; }

struct Format {
  const char* name;
  Dtype dtype;
  int length;  ///< values in a block
  int group;   ///< values that share a scale: 16 or 32
  int code_bits;
  int zero_point = 0;                      ///< level(code) = code - zero_point, unless there is
  std::array<std::int8_t, 16> codebook{};  ///< a rising table of levels
  int scale_bits = 0;                      ///< 0 if `unit` is the only scale
  int scale_zero = 0;
  int offset_bits = 0;  ///< 0 if there is no offset

  [[nodiscard]] constexpr int groups() const { return length / group; }
  [[nodiscard]] constexpr bool has_codebook() const { return codebook[0] != codebook[15]; }

  /// The codebook's bytes as little-endian words. nvcc crashes on a bit cast that does this.
  template <class Word>
  [[nodiscard]] constexpr auto codebook_as() const {
    std::array<Word, 16 / sizeof(Word)> words{};
    for (std::size_t at = 0; at < 16; ++at) {
      words[at / sizeof(Word)] |= Word{static_cast<std::uint8_t>(codebook[at])}
                                  << (8 * (at % sizeof(Word)));
    }
    return words;
  }
};

/// One group, unpacked. Every field is unsigned.
template <int Length>
struct Group {
  std::array<std::uint32_t, Length / 4> quads{};  ///< the codes, a byte each
  std::uint32_t scale = 0;
  std::uint32_t offset = 0;

  [[nodiscard]] TY_PORTABLE int code(int index) const {
    return static_cast<int>((quads[index / 4] >> (8 * (index % 4))) & 0xff);
  }
};

/// `width` bits that lie at `shift` in a stored byte, and at `position` in the unpacked field.
struct Bits {
  int width;
  int shift = 0;
  int position = 0;
  bool is_signed = false;  ///< stored in two's complement; unpacked with a bias

  /// Both work on four bytes at once if `ones` is 0x01010101.
  [[nodiscard]] TY_PORTABLE std::uint32_t read(std::uint32_t stored, std::uint32_t ones) const {
    return (((stored >> shift) & mask(ones)) ^ flip(ones)) << position;
  }
  [[nodiscard]] TY_PORTABLE std::uint32_t write(std::uint32_t field, std::uint32_t ones) const {
    return (((field >> position) & mask(ones)) ^ flip(ones)) << shift;
  }

 private:
  [[nodiscard]] TY_PORTABLE std::uint32_t mask(std::uint32_t ones) const {
    return ((1U << width) - 1) * ones;
  }
  [[nodiscard]] TY_PORTABLE std::uint32_t flip(std::uint32_t ones) const {
    return is_signed ? ones << (width - 1) : 0;
  }
};

inline constexpr std::uint32_t each_byte = 0x01010101;

template <int Length>
struct FieldReader {
  Group<Length>& group;

  /// Codes `first` to `first + count` have these bits in consecutive bytes.
  TY_PORTABLE void codes(const std::uint8_t* bytes, Bits bits, int first = 0, int count = Length) {
    for (int at = 0; at < count; at += 4) {
      group.quads[(first + at) / 4] |= bits.read(sdk::load<std::uint32_t>(bytes + at), each_byte);
    }
  }
  TY_PORTABLE void scale(std::uint8_t byte, Bits bits) { group.scale |= bits.read(byte, 1); }
  TY_PORTABLE void offset(std::uint8_t byte, Bits bits) { group.offset |= bits.read(byte, 1); }
};

template <int Length>
struct FieldWriter {
  const Group<Length>& group;

  TY_PORTABLE void codes(std::uint8_t* bytes, Bits bits, int first = 0, int count = Length) {
    for (int at = 0; at < count; at += 4) {
      sdk::store(bytes + at, sdk::load<std::uint32_t>(bytes + at) |
                                 bits.write(group.quads[(first + at) / 4], each_byte));
    }
  }
  TY_PORTABLE void scale(std::uint8_t& byte, Bits bits) { byte |= bits.write(group.scale, 1); }
  TY_PORTABLE void offset(std::uint8_t& byte, Bits bits) { byte |= bits.write(group.offset, 1); }
};

template <class Block>
using GroupOf = Group<Block::format.group>;

template <class Block>
TY_PORTABLE GroupOf<Block> unpack(const Block& block, int index) {
  GroupOf<Block> group;
  Block::fields(block, index, FieldReader<Block::format.group>{group});
  return group;
}

/// Writes a group into a block that started as zeros.
template <class Block>
TY_PORTABLE void assemble(Block& block, int index, const GroupOf<Block>& group) {
  Block::fields(block, index, FieldWriter<Block::format.group>{group});
}

/// The signed 8-bit integer that a code stands for.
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

/// What a group's levels are multiplied by, given its block's `unit` as a float.
template <class Block>
TY_PORTABLE float group_scale(float unit, const GroupOf<Block>& group) {
  if constexpr (Block::format.scale_bits == 0) {
    return unit;
  } else {
    return unit * static_cast<float>(static_cast<int>(group.scale) - Block::format.scale_zero);
  }
}

/// Decodes a group. Every product is exact in f32, so fusing them changes no bit.
template <class Block>
TY_PORTABLE std::array<float, Block::format.group> decode(const Block& block, int index) {
  const auto group = unpack(block, index);
  const float scale = group_scale<Block>(static_cast<float>(block.unit), group);
  std::array<float, Block::format.group> values;
  for (int at = 0; at < Block::format.group; ++at) {
    values[at] = scale * static_cast<float>(level<Block>(group.code(at)));
    if constexpr (Block::format.offset_bits != 0) {
      values[at] -= static_cast<float>(block.offset_unit) * static_cast<float>(group.offset);
    }
  }
  return values;
}

}  // namespace tensoryard::formats
