// Unpacking a group from a format's own blocks with few, wide loads. Blocks lie at all sorts of
// addresses, and the SDK's reader would take each byte or two with a load of its own.
#pragma once

#include <tensoryard/formats/block.hpp>

#include "device/chunk.cuh"

namespace tensoryard::cuda {

/// `Count` words that start on a multiple of `Alignment` bytes. No other byte is touched.
template <int Count, int Alignment>
TY_DEVICE std::array<std::uint32_t, Count> load_words(const std::uint8_t* bytes) {
  std::array<std::uint32_t, Count> words;
  if constexpr (Alignment >= 4) {
    using Piece = Vector<std::uint32_t, std::min(Count, Alignment / 4)>;
    TY_UNROLLED for (std::size_t at = 0; at < sizeof words / sizeof(Piece); ++at) {
      sdk::store(&words[at * sizeof(Piece) / 4], Piece(reinterpret_cast<const Piece*>(bytes)[at]));
    }
  } else {
    // All but four bytes are in aligned words. `lead` of those four come first, and the rest last.
    using Grain = std::conditional_t<Alignment == 1, std::uint8_t, std::uint16_t>;
    const unsigned lead = -reinterpret_cast<std::uintptr_t>(bytes) & (4 - Alignment);
    std::uint32_t ends = 0;
    TY_UNROLLED for (unsigned at = 0; at < 4; at += Alignment) {
      const std::uint8_t* const grain = bytes + at + (at < lead ? 0 : 4 * (Count - 1));
      ends |= std::uint32_t{*reinterpret_cast<const Grain*>(grain)} << (8 * at);
    }
    const std::uint32_t turned = __funnelshift_r(ends, ends, 8 * lead);
    std::uint32_t before = turned;
    TY_UNROLLED for (int at = 0; at < Count; ++at) {
      const std::uint32_t word =
          at < Count - 1 ? reinterpret_cast<const std::uint32_t*>(bytes + lead)[at] : turned;
      words[at] = __funnelshift_l(before, word, 8 * lead);
      before = word;
    }
  }
  return words;
}

/// A run of codes lies as aligned as its block and its own length allow.
template <int Length, int Alignment>
struct WideReader : formats::FieldReader<Length> {
  TY_DEVICE void codes(const std::uint8_t* bytes, formats::Bits bits, int first = 0,
                       int count = Length) {
    if (count == Length) {
      add<Length>(bytes, bits, first);
    } else if (count == Length / 2) {
      add<Length / 2>(bytes, bits, first);
    } else {
      formats::FieldReader<Length>::codes(bytes, bits, first, count);
    }
  }

  template <int Count>
  TY_DEVICE void add(const std::uint8_t* bytes, formats::Bits bits, int first) {
    const auto words = load_words<Count / 4, Alignment>(bytes);
    TY_UNROLLED for (int at = 0; at < Count / 4; ++at) {
      this->group.quads[(first / 4) + at] |= bits.read(words[at], formats::each_byte);
    }
  }
};

/// The group that holds element number `element`, where every block is this aligned.
template <class Block, int Alignment>
TY_DEVICE formats::GroupOf<Block> unpack_plain(const std::byte* base, std::uint64_t element) {
  constexpr int length = Block::format.length;
  constexpr int group = Block::format.group;
  const void* const block =
      __builtin_assume_aligned(base + (element / length * sizeof(Block)), Alignment);
  formats::GroupOf<Block> unpacked;
  Block::fields(*static_cast<const Block*>(block), static_cast<int>(element % length / group),
                WideReader<group, Alignment>{{unpacked}});
  return unpacked;
}

}  // namespace tensoryard::cuda
