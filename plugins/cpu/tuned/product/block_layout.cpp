#include "tuned/product/block_layout.hpp"

namespace tensoryard::cpu {
namespace {

/// One column of one block of a panel.
template <class Block>
class Column {
  static constexpr BlockLayout layout = BlockLayout::of(Block::format);
  static constexpr int groups_per_step = step_length / layout.group;
  static constexpr int quads_per_group = layout.group / 4;
  using Unit = formats::UnitOf<Block>;

 public:
  Column(const std::byte* panel, int64_t block, int width, int column)
      : lines_(const_cast<std::byte*>(panel) + (block * layout.bytes() * width)),
        width_(width),
        column_(column) {}

  void put(const Block& block) const {
    for (int step = 0; step < layout.steps(); ++step) {
      std::array<std::uint32_t, layout.code_bits> words{};
      TY_UNROLLED for (int part = 0; part < groups_per_step; ++part) {
        const int index = (step * groups_per_step) + part;
        auto group = formats::unpack(block, index);
        group.scale -= Block::format.scale_zero;
        group.scale |= layout.shares_byte ? group.offset << 4 : 0;
        each_field(index, group, [](std::byte* stored, std::uint32_t field, std::size_t bytes) {
          std::memcpy(stored, &field, bytes);
        });
        each_plane(part, [&](int quad, BlockLayout::Place place) {
          words[place.word] |= place.bits.write(group.quads[quad], formats::each_byte);
        });
      }
      TY_UNROLLED for (int word = 0; word < layout.code_bits; ++word) {
        sdk::store(entry(layout.codes(step) + (4 * word), 4), words[word]);
      }
    }
  }

  [[nodiscard]] Block get() const {
    Block block{};
    for (int step = 0; step < layout.steps(); ++step) {
      TY_UNROLLED for (int part = 0; part < groups_per_step; ++part) {
        const int index = (step * groups_per_step) + part;
        formats::GroupOf<Block> group;
        each_field(index, group, [](std::byte* stored, std::uint32_t& field, std::size_t bytes) {
          std::memcpy(&field, stored, bytes);
        });
        group.offset |= layout.shares_byte ? group.scale >> 4 : 0;
        group.scale += Block::format.scale_zero;  // `assemble` drops the bits above its own
        each_plane(part, [&](int quad, BlockLayout::Place place) {
          const auto word =
              sdk::load<std::uint32_t>(entry(layout.codes(step) + (4 * place.word), 4));
          group.quads[quad] |= place.bits.read(word, formats::each_byte);
        });
        formats::assemble(block, index, group);
      }
    }
    return block;
  }

 private:
  [[nodiscard]] std::byte* entry(int64_t line, int64_t bytes) const {
    return lines_ + (line * width_) + (column_ * bytes);
  }

  /// Calls visit(where it is stored, field, its bytes) for all of a group but its codes.
  void each_field(int index, formats::GroupOf<Block>& group, auto visit) const {
    visit(entry(layout.units(index), sizeof(Unit)), group.unit, sizeof(Unit));
    if constexpr (layout.has_offset_units()) {
      visit(entry(layout.offset_units(index), sizeof(Unit)), group.offset_unit, sizeof(Unit));
    }
    if constexpr (layout.has_scales) {
      visit(entry(layout.scales(index), 1), group.scale, 1);
    }
    if constexpr (layout.has_offset_bytes() && !layout.shares_byte) {
      visit(entry(layout.offsets(index), 1), group.offset, 1);
    }
  }

  static void each_plane(int part, auto visit) {
    TY_UNROLLED for (int quad = 0; quad < quads_per_group; ++quad) {
      visit(quad, layout.low((part * quads_per_group) + quad));
      if constexpr (layout.high_bits() != 0) {
        visit(quad, layout.high((part * quads_per_group) + quad));
      }
    }
  }

  std::byte* lines_;
  int64_t width_, column_;
};

template <class Block>
[[gnu::flatten]] void pack(const Slab& slab, int width, std::byte* panel) {
  constexpr int length = Block::format.length;
  const int64_t blocks = slab.depth / length;
  if (slab.columns < width) {
    std::memset(panel, 0, blocks * BlockLayout::of(Block::format).bytes() * width);
  }
  // A few blocks of each column at a time, so that their part of the panel stays in the cache.
  constexpr int64_t span = 512 / length;
  for (int64_t first = 0; first < blocks; first += span) {
    for (int column = 0; column < slab.columns; ++column) {
      const auto* const source =
          reinterpret_cast<const Block*>(slab.data) + (column * (slab.column_stride / length));
      __builtin_prefetch(source + first + (2 * span));
      for (int64_t block = first; block < std::min(blocks, first + span); ++block) {
        Column<Block>(panel, block, width, column).put(source[block]);
      }
    }
  }
}

template <class Block>
[[gnu::flatten]] void extract(const std::byte* panel, int width, int column, int64_t blocks,
                              std::byte* plain) {
  for (int64_t block = 0; block < blocks; ++block) {
    sdk::store(plain + (block * sizeof(Block)), Column<Block>(panel, block, width, column).get());
  }
}

}  // namespace

void pack_blocks(const Slab& slab, int width, std::byte* panel) {
  formats::visit_format(slab.dtype, [&]<class Block>() {
    if constexpr (Block::format.reassembles) {
      pack<Block>(slab, width, panel);
    }
  });
}

void extract_blocks(Dtype dtype, const std::byte* panel, int width, int column, int64_t blocks,
                    std::byte* plain) {
  formats::visit_format(dtype, [&]<class Block>() {
    if constexpr (Block::format.reassembles) {
      extract<Block>(panel, width, column, blocks, plain);
    }
  });
}

}  // namespace tensoryard::cpu
