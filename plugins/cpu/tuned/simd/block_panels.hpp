// Panels of quantized weights. The layout depends on code width and scale encoding, not on format.
//
// For each block along K, a panel holds, each with one entry for every column:
//   the units, then any offset units               f16
//   for each group, its scale, then any offset     a byte each, or one byte for both if they fit
//   for each step of 32 codes, `code_bits` lines   32-bit words
// Byte j of a word holds bits of codes j, 4 + j, 8 + j, ..., so a shift and a mask leave four
// consecutive codes in each lane. Widths that do not divide 8 lie as a low plane and a high one.
#pragma once

#include "tuned/simd/tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

struct PanelLayout {
  int length, group, code_bits;
  std::array<std::int8_t, 16> codebook;
  bool has_codebook, has_scales, has_offsets, shares_byte;

  static constexpr PanelLayout of(const formats::Format& format) {
    return {format.length,
            format.group,
            format.code_bits,
            format.codebook,
            format.has_codebook(),
            format.scale_bits != 0,
            format.offset_bits != 0,
            format.offset_bits != 0 && format.scale_bits <= 4 && format.offset_bits <= 4};
  }

  [[nodiscard]] constexpr int low_bits() const {
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(code_bits)));
  }
  [[nodiscard]] constexpr int high_bits() const { return code_bits - low_bits(); }
  [[nodiscard]] constexpr int steps() const { return length / step_length; }

  // Where things start within a block, in bytes.
  [[nodiscard]] static constexpr int offset_units() { return 2 * panel_width; }
  [[nodiscard]] constexpr int scales(int index) const {
    const int per_group = (has_scales ? 1 : 0) + (has_offsets && !shares_byte ? 1 : 0);
    return ((has_offsets ? 4 : 2) + (index * per_group)) * panel_width;
  }
  [[nodiscard]] constexpr int offsets(int index) const {
    return scales(index) + (shares_byte ? 0 : panel_width);
  }
  [[nodiscard]] constexpr int line(int step, int word) const {
    return scales(length / group) + (((step * code_bits) + word) * 4 * panel_width);
  }
  [[nodiscard]] constexpr int bytes() const { return line(steps(), 0); }

  /// The word of a step that holds a plane of a quad, and where in it.
  struct Place {
    int word;
    formats::Bits bits;
  };
  [[nodiscard]] constexpr Place low(int quad) const {
    return {quad * low_bits() / 8, {low_bits(), quad * low_bits() % 8}};
  }
  [[nodiscard]] constexpr Place high(int quad) const {
    return {low_bits() + (quad * high_bits() / 8),
            {high_bits(), quad * high_bits() % 8, low_bits()}};
  }
};

template <class Block>
struct BlockPanels {
  static constexpr formats::Format format = Block::format;
  static constexpr PanelLayout layout = PanelLayout::of(format);
  static constexpr int groups_per_step = step_length / format.group;
  static constexpr int quads_per_group = format.group / 4;

  static void pack(const Slab& slab, std::byte* panel) {
    const int64_t blocks = slab.depth / format.length;
    if (slab.columns < panel_width) {
      std::memset(panel, 0, blocks * layout.bytes());
    }
    // A few blocks of each column at a time, so that their part of the panel stays in the cache.
    constexpr int64_t span = std::max(1, 512 / format.length);
    for (int64_t first = 0; first < blocks; first += span) {
      for (int column = 0; column < slab.columns; ++column) {
        const auto* const source = reinterpret_cast<const Block*>(slab.data) +
                                   (column * (slab.column_stride / format.length));
        __builtin_prefetch(source + first + (2 * span));
        for (int64_t block = first; block < std::min(blocks, first + span); ++block) {
          put(source[block], column, panel + (block * layout.bytes()));
        }
      }
    }
  }

  static void extract(const std::byte* panel, int column, int64_t blocks, std::byte* plain) {
    for (int64_t block = 0; block < blocks; ++block) {
      sdk::store(plain + (block * sizeof(Block)), get(panel + (block * layout.bytes()), column));
    }
  }

 private:
  HWY_INLINE static void put(const Block& block, int64_t column, std::byte* __restrict to) {
    sdk::store(to + (2 * column), block.unit);
    if constexpr (layout.has_offsets) {
      sdk::store(to + PanelLayout::offset_units() + (2 * column), block.offset_unit);
    }
    unrolled<layout.steps()>([&](auto step) TY_LAMBDA {
      std::array<std::uint32_t, format.code_bits> words{};
      unrolled<groups_per_step>([&](auto part) TY_LAMBDA {
        constexpr int index = (step * groups_per_step) + part;
        const auto group = formats::unpack(block, index);
        if constexpr (layout.shares_byte) {
          to[layout.scales(index) + column] =
              static_cast<std::byte>(group.scale | (group.offset << 4));
        } else if constexpr (layout.has_scales) {
          to[layout.scales(index) + column] =
              static_cast<std::byte>(group.scale - format.scale_zero);
          if constexpr (layout.has_offsets) {
            to[layout.offsets(index) + column] = static_cast<std::byte>(group.offset);
          }
        }
        unrolled<quads_per_group>([&](auto quad) TY_LAMBDA {
          constexpr auto low = layout.low((part * quads_per_group) + quad);
          words[low.word] |= low.bits.write(group.quads[quad], formats::each_byte);
          if constexpr (layout.high_bits() != 0) {
            constexpr auto high = layout.high((part * quads_per_group) + quad);
            words[high.word] |= high.bits.write(group.quads[quad], formats::each_byte);
          }
        });
      });
      unrolled<format.code_bits>([&](auto word) TY_LAMBDA {
        sdk::store(to + layout.line(step, word) + (4 * column), words[word]);
      });
    });
  }

  HWY_INLINE static Block get(const std::byte* from, int64_t column) {
    Block block{};
    block.unit = sdk::load<Float16>(from + (2 * column));
    if constexpr (layout.has_offsets) {
      block.offset_unit = sdk::load<Float16>(from + PanelLayout::offset_units() + (2 * column));
    }
    constexpr int groups = format.groups();
#pragma GCC unroll 16
    for (int index = 0; index < groups; ++index) {
      formats::GroupOf<Block> group;
      if constexpr (layout.has_scales) {
        const auto byte = static_cast<std::uint32_t>(from[layout.scales(index) + column]);
        group.scale = layout.shares_byte ? byte & 15 : (byte + format.scale_zero) & 255;
      }
      if constexpr (layout.has_offsets) {
        group.offset = static_cast<std::uint32_t>(from[layout.offsets(index) + column]) >>
                       (layout.shares_byte ? 4 : 0);
      }
      const auto plane = [&](PanelLayout::Place place) {
        const std::byte* const word =
            from + layout.line(index / groups_per_step, place.word) + (4 * column);
        return place.bits.read(sdk::load<std::uint32_t>(word), formats::each_byte);
      };
#pragma GCC unroll 8
      for (int quad = 0; quad < quads_per_group; ++quad) {
        const int in_step = (index % groups_per_step * quads_per_group) + quad;
        group.quads[quad] = plane(layout.low(in_step)) |
                            (layout.high_bits() != 0 ? plane(layout.high(in_step)) : 0);
      }
      formats::assemble(block, index, group);
    }
    return block;
  }
};

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
