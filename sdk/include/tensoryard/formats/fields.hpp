// The words in which a format says where a group's bits lie. Its `fields` function calls these
// methods, and so serves to read a group, to write one, and to read many blocks side by side.
#pragma once

#include <tensoryard/formats/format.hpp>

namespace tensoryard::formats {

/// `width` bits that lie at `shift` in what is stored, and at `position` in the unpacked field.
struct Bits {
  int width;
  int shift = 0;
  int position = 0;
  bool is_signed = false;  ///< stored in two's complement; unpacked with a bias

  /// Both work on four bytes at once if `ones` is `each_byte`.
  template <class Word>
  [[nodiscard]] TY_PORTABLE Word read(const Word& stored, std::uint32_t ones = 1) const {
    return ((shift > position ? stored >> (shift - position) : stored << (position - shift)) &
            (mask(ones) << position)) ^
           (flip(ones) << position);
  }
  [[nodiscard]] TY_PORTABLE std::uint32_t write(std::uint32_t field, std::uint32_t ones = 1) const {
    return (((field >> position) & mask(ones)) ^ flip(ones)) << shift;
  }

 private:
  [[nodiscard]] TY_PORTABLE std::uint32_t mask(std::uint32_t ones) const {
    return (~0U >> (32 - width)) * ones;
  }
  [[nodiscard]] TY_PORTABLE std::uint32_t flip(std::uint32_t ones) const {
    return is_signed ? ones << (width - 1) : 0;
  }
};

/// Moves each of four adjacent fields of 1 or 2 bits to the bottom of a byte of its own.
template <class Word>
TY_PORTABLE Word spread(const Word& fields, int width) {
  const Word pairs = fields | (fields << (16 - (2 * width)));
  return (pairs | (pairs << (8 - width))) & (((1U << width) - 1) * each_byte);
}

/// Undoes `spread`.
TY_PORTABLE std::uint32_t squeeze(std::uint32_t bytes, int width) {
  const std::uint32_t pairs = bytes | (bytes >> (8 - width));
  return (pairs | (pairs >> (16 - (2 * width)))) & ((1U << (4 * width)) - 1);
}

/// Up to the fourth, from the bytes of a constant.
TY_PORTABLE std::uint32_t power_of_three(int exponent) {
  return static_cast<std::uint32_t>(0x511b090301ULL >> (8 * exponent)) & 0xff;
}

/// Where a reader gets its bytes: here, from the one block whose fields it is shown.
struct OneBlock {
  using Word = std::uint32_t;

  template <int Bytes>
  TY_PORTABLE static Word load(const void* from) {
    return sdk::load<std::conditional_t<Bytes == 1, std::uint8_t,
                                        std::conditional_t<Bytes == 2, std::uint16_t, Word>>>(from);
  }

  /// Replaces the first `Count` indices with their entries.
  template <int Count>
  TY_PORTABLE static void look_up(const auto& table, std::array<Word, 8>& indices) {
    TY_UNROLLED for (int at = 0; at < Count; ++at) { indices[at] = table[indices[at]]; }
  }
};

template <int Length, class Source = OneBlock>
struct FieldReader {
  using Word = typename Source::Word;

  Group<Length, Word>& group;
  Source source{};
  std::array<Word, 8> points{};

  /// Codes `first` to `first + count` have these bits in consecutive bytes.
  TY_PORTABLE void codes(const std::uint8_t* bytes, Bits bits, int first = 0, int count = Length) {
    TY_UNROLLED for (int at = 0; at < count; at += 4) {
      group.quads[(first + at) / 4] |= bits.read(source.template load<4>(bytes + at), each_byte);
    }
  }

  /// Each code has 1 or 2 bits, which follow those of the code before.
  TY_PORTABLE void adjacent_codes(const std::uint8_t* bytes, Bits bits) {
    TY_UNROLLED for (int quad = 0; quad < Length / 4; ++quad) {
      const int bit = 4 * quad * bits.width;
      const Word four = read(bytes[bit / 8], {.width = 4 * bits.width, .shift = bit % 8});
      group.quads[quad] |= spread(four, bits.width) << bits.position;
    }
  }

  /// Each byte is a fraction of 256, and each code is this digit of one in base 3.
  TY_PORTABLE void ternary_codes(const std::uint8_t* bytes, int digit, int first, int count) {
    constexpr std::uint32_t even = 0x00ff00ff;
    const std::uint32_t power = power_of_three(digit);
    TY_UNROLLED for (int at = 0; at < count; at += 4) {
      const Word four = source.template load<4>(bytes + at);
      const Word low = (((four & even) * power) & even) * 3;
      const Word high = ((((four >> 8) & even) * power) & even) * 3;
      group.quads[(first + at) / 4] = ((low >> 8) & even) | (high & ~even);
    }
  }

  /// Bits of the index of one of the group's points in a grid.
  template <class T>
  TY_PORTABLE void point(int which, const T& stored, Bits bits = {8 * sizeof(T)}) {
    points[which] |= read(stored, bits);
  }

  /// Each of the points gives the low bits of `Count` codes, 4 or 8. An entry's nibbles, from the
  /// lowest, hold codes 0, 2, 1 and 3; with 8 codes, the upper half of each holds the code four
  /// later.
  template <int Count>
  TY_PORTABLE void grid_codes(const auto& grid) {
    source.template look_up<Length / Count>(grid, points);
    TY_UNROLLED for (int quad = 0; quad < Length / 4; ++quad) {
      const Word entry = points[quad * 4 / Count];
      group.quads[quad] |=
          Bits{16 / Count, 2 * (quad % (Count / 4))}.read(entry | (entry << 12), each_byte);
    }
  }

  /// Eight codes from `first` on take their top bits from `signs`. If `count` is 7, the eighth
  /// makes the number of ones even.
  TY_PORTABLE void signs(const Word& signs, int first, int count = 8) {
    const Word low = spread<Word>(signs & 15, 1) << 3;
    const Word high = spread<Word>(signs >> 4, 1) << 3;
    group.quads[first / 4] |= low;
    group.quads[(first / 4) + 1] |=
        count == 7 ? high | (((low ^ high) * each_byte) & (8U << 24)) : high;
  }

  /// Codes `first` to `first + count` all have `sign` as their top bit.
  TY_PORTABLE void shared_sign(const Word& sign, int first, int count) {
    TY_UNROLLED for (int at = 0; at < count; at += 4) {
      group.quads[(first + at) / 4] |= sign * (8 * each_byte);
    }
  }

  /// Bits of a member of 1, 2 or 4 bytes.
  template <class T>
  [[nodiscard]] TY_PORTABLE Word read(const T& stored, Bits bits = {8 * sizeof(T)}) const {
    return bits.read(source.template load<sizeof(T)>(&stored));
  }

  TY_PORTABLE void scale(const auto& stored, Bits bits) { group.scale |= read(stored, bits); }
  TY_PORTABLE void offset(const auto& stored, Bits bits) { group.offset |= read(stored, bits); }
  template <class T>
  TY_PORTABLE void unit(const T& stored, Bits bits = {8 * sizeof(T)}) {
    group.unit |= read(stored, bits);
  }
  TY_PORTABLE void offset_unit(const Float16& stored) { group.offset_unit = read(stored); }
};

/// Sets bits, and clears none. It has no way back from a grid or from base 3.
template <int Length>
struct FieldWriter {
  const Group<Length>& group;

  TY_PORTABLE void codes(std::uint8_t* bytes, Bits bits, int first = 0, int count = Length) {
    TY_UNROLLED for (int at = 0; at < count; at += 4) {
      sdk::store(bytes + at, sdk::load<std::uint32_t>(bytes + at) |
                                 bits.write(group.quads[(first + at) / 4], each_byte));
    }
  }
  TY_PORTABLE void adjacent_codes(std::uint8_t* bytes, Bits bits) {
    TY_UNROLLED for (int quad = 0; quad < Length / 4; ++quad) {
      const int bit = 4 * quad * bits.width;
      set(bytes[bit / 8], squeeze(bits.write(group.quads[quad], each_byte), bits.width)
                              << (bit % 8));
    }
  }
  TY_PORTABLE void scale(auto& stored, Bits bits) { set(stored, bits.write(group.scale)); }
  TY_PORTABLE void offset(auto& stored, Bits bits) { set(stored, bits.write(group.offset)); }
  TY_PORTABLE void unit(auto& stored) { set(stored, group.unit); }
  TY_PORTABLE void offset_unit(Float16& stored) { set(stored, group.offset_unit); }

 private:
  template <class T>
  TY_PORTABLE static void set(T& stored, std::uint32_t bits) {
    bits |= OneBlock::load<sizeof(T)>(&stored);
    stored = sdk::load<T>(&bits);
  }
};

/// The first half of a group's codes are the low nibbles of these bytes, and the rest the high
/// ones.
TY_PORTABLE void split_nibbles(auto* bytes, auto& field, int length = 32) {
  field.codes(bytes, {.width = 4}, 0, length / 2);
  field.codes(bytes, {.width = 4, .shift = 4}, length / 2, length / 2);
}

}  // namespace tensoryard::formats
