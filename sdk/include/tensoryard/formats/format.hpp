// What all block formats have in common. A block is a few groups of small codes, and
//
//   value = unit * (scale - scale_zero) * level(code) - offset
//
// where `scale` and `offset` belong to the group, and `unit` to a span of groups, as a rule the
// whole block. A `Format` says how wide each of these is, and nothing of where it lies.
#pragma once

#include <array>
#include <cstdint>
#include <tensoryard/formats/units.hpp>
#include <tensoryard/sdk/dense.hpp>

namespace tensoryard::formats {

constexpr Dtype gguf_dtype(int type) { return Dtype{TY_GGUF + type}; }

/// False for the block formats that GGUF has no type number for.
constexpr bool is_gguf(Dtype dtype) { return dtype >= Dtype{TY_GGUF} && dtype < Dtype{TY_OWN}; }

enum class Offset : std::uint8_t {
  none,
  multiple,    ///< offset_unit * the group's `offset` is taken away
  added,       ///< offset_unit itself is added
  zero_point,  ///< the group's `offset` is taken from each code, before any rounding
};

using Codebook = std::array<std::int8_t, 16>;

struct Format {
  const char* name;
  Dtype dtype;
  int length;         ///< values in a block
  int span = length;  ///< values that share a unit
  int group;          ///< values that share a scale: 16 or 32
  int code_bits;
  int zero_point = 0;   ///< level(code) = code - zero_point, unless there is
  Codebook codebook{};  ///< a table of levels, for 4-bit codes
  Unit unit = Unit::f16;
  int unit_shift = 0;  ///< the unit is its stored value over 2 to this power
  int scale_bits = 0;  ///< 0 if the unit is the only scale
  int scale_zero = 0;
  Offset offset = Offset::none;
  int offset_bits = 0;
  bool reassembles = true;  ///< `assemble` gives back every byte that `unpack` was given
  bool quantizes = true;    ///< `quantize` can make it

  [[nodiscard]] constexpr int groups() const { return length / group; }
  [[nodiscard]] constexpr bool has_codebook() const { return codebook[0] != codebook[1]; }
  [[nodiscard]] constexpr bool has_offset() const { return offset != Offset::none; }
  /// It is an f16 wherever there is one.
  [[nodiscard]] constexpr bool has_offset_unit() const {
    return offset == Offset::multiple || offset == Offset::added;
  }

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

/// One group, unpacked: every field is unsigned, and the units are their stored bits. With a vector
/// for `Word`, it is one group from each of several blocks.
template <int Length, class Word = std::uint32_t>
struct Group {
  std::array<Word, Length / 4> quads{};  ///< the codes, a byte each
  Word scale{};
  Word offset{};
  Word unit{};
  Word offset_unit{};

  [[nodiscard]] TY_PORTABLE int code(int index) const {
    return static_cast<int>((quads[index / 4] >> (8 * (index % 4))) & 0xff);
  }
};

inline constexpr std::uint32_t each_byte = 0x01010101;

}  // namespace tensoryard::formats
