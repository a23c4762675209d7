// The packed layout of quantized weights, for any block format.
//
// Rows go in panels of 32, and a panel in steps of 64 columns, both padded with zeros. A warp reads
// a step's codes in 16-byte pieces, and each lane then holds just what `mma` wants from it. With
// g = lane / 4 and t = lane % 4, that is, for each of the rows g, g + 8, g + 16 and g + 24, one
// quad of neighbouring codes in each of the step's four slices. A slice is one `mma` deep, and lies
// within one group. The order of columns inside a group is free, so a lane's are neighbours.
//
// A code is split over planes of 8, 4, 2 and 1 bits. In each plane a pair of codes lies at the same
// place in the two halves of a word, so one mask gives a pair of 16-bit floats.
//
// Units, scales and offsets keep their own widths, in arrays of their own: for each panel and each
// block or group, 32 values in which a lane's four rows are neighbours.
#pragma once

#include <tensoryard/formats/all.hpp>

#include "device/launch.cuh"

namespace tensoryard::cuda {

inline constexpr int panel_rows = 32;
inline constexpr int step_columns = 64;
inline constexpr int step_slices = 4;
inline constexpr int lane_rows = 4;

/// Where the arrays of one packed storage start, in bytes.
struct PanelLayout {
  std::int64_t steps = 0;  ///< in a panel
  std::int64_t units = 0, offset_units = 0, scales = 0, offsets = 0, end = 0;
};

template <class Block>
struct Panels {
  using Unit = decltype(Block::unit);
  static constexpr int bits = Block::format.code_bits;
  static constexpr int group = Block::format.group;
  static constexpr int length = Block::format.length;
  static constexpr bool has_scales = Block::format.scale_bits != 0;
  static constexpr bool has_offsets = Block::format.offset_bits != 0;
  static constexpr int lane_words = 2 * bits;
  static constexpr int group_slices = group / 16;
  static constexpr int step_groups = step_columns / group;
  static_assert(bits <= 8 && Block::format.scale_bits <= 8 && Block::format.offset_bits <= 8);

  static PanelLayout layout_of(const TyStorage& storage) {
    const std::int64_t rows = sdk::round_up(storage.matrices * storage.rows, panel_rows);
    PanelLayout layout{.steps = sdk::ceil_div(storage.columns, step_columns)};
    const std::int64_t values = rows * layout.steps * step_columns;
    const std::int64_t unit_bytes = values / length * std::int64_t{sizeof(Unit)};
    layout.units = values * bits / 8;
    layout.offset_units = layout.units + unit_bytes;
    layout.scales = layout.offset_units + (has_offsets ? unit_bytes : 0);
    layout.offsets = layout.scales + (has_scales ? values / group : 0);
    layout.end = layout.offsets + (has_offsets ? values / group : 0);
    return layout;
  }

  /// Where a quad's bits lie in one plane of a lane's words.
  struct Field {
    int width;
    int position;  ///< in the code
    int word;
    int shift;  ///< of the first pair; the second follows it

    [[nodiscard]] TY_DEVICE std::uint32_t mask() const { return ((1U << width) - 1) * 0x00010001U; }
  };

  /// Calls visit(field) for each plane. `row` counts the lane's four.
  template <class Visit>
  TY_DEVICE static void each_field(int row, int slice, Visit visit) {
    TY_UNROLL for (int width = 8; width > 0; width /= 2) {
      if ((bits & width) != 0) {
        const int position = bits & -(2 * width);
        const int bit = 2 * width * ((row * step_slices) + slice);
        visit(Field{width, position, (2 * position) + (bit >> 4), bit & 15});
      }
    }
  }

  /// `step` counts from the first panel's first. An odd width ends with a piece of two words.
  [[nodiscard]] TY_DEVICE std::uint32_t* word(std::int64_t step, int lane, int index) const {
    const int piece_words = bits % 2 == 0 || index < lane_words - 2 ? 4 : 2;
    return reinterpret_cast<std::uint32_t*>(base) + (step * warp_lanes * lane_words) +
           (((index & ~3) * warp_lanes) + (lane * piece_words) + (index & 3));
  }

  /// A row's entry in an array with one for every `Span` columns. `column` counts like `step`.
  template <class T, int Span>
  [[nodiscard]] TY_DEVICE T* entry(std::int64_t array, std::uint64_t column, unsigned row) const {
    return reinterpret_cast<T*>(base + array) + (column / Span * panel_rows) +
           ((row % 8 * lane_rows) + (row / 8));
  }

  /// A group's place in the layout.
  struct Place {
    std::uint64_t column;  ///< counts from the first panel's first
    unsigned row;          ///< in the panel
  };

  [[nodiscard]] TY_DEVICE Place place(std::uint64_t row, std::uint64_t column) const {
    return {(row / panel_rows * layout.steps * step_columns) + column,
            static_cast<unsigned>(row % panel_rows)};
  }

  /// Calls visit(quad, word, field) for each field of each quad of a group.
  template <class Visit>
  TY_DEVICE void each_word(Place at, Visit visit) const {
    const auto first_slice = static_cast<int>(at.column / group % step_groups * group_slices);
    TY_UNROLL for (int quad = 0; quad < group / 4; ++quad) {
      const int lane = static_cast<int>(at.row % 8 * 4) + (quad / group_slices);
      each_field(at.row / 8, first_slice + (quad % group_slices), [&](Field field) {
        visit(quad, word(at.column / step_columns, lane, field.word), field);
      });
    }
  }

  [[nodiscard]] TY_DEVICE Unit* unit(Place at) const {
    return entry<Unit, length>(layout.units, at.column, at.row);
  }
  [[nodiscard]] TY_DEVICE Unit* offset_unit(Place at) const {
    return entry<Unit, length>(layout.offset_units, at.column, at.row);
  }
  [[nodiscard]] TY_DEVICE std::uint8_t* scale(Place at) const {
    return entry<std::uint8_t, group>(layout.scales, at.column, at.row);
  }
  [[nodiscard]] TY_DEVICE std::uint8_t* offset(Place at) const {
    return entry<std::uint8_t, group>(layout.offsets, at.column, at.row);
  }

  [[nodiscard]] TY_DEVICE formats::GroupOf<Block> read(Place at) const {
    formats::GroupOf<Block> codes;
    each_word(at, [&](int quad, const std::uint32_t* stored, Field field) {
      const std::uint32_t first = (*stored >> field.shift) & field.mask();
      const std::uint32_t second = (*stored >> (field.shift + field.width)) & field.mask();
      codes.quads[quad] |= __byte_perm(first, second, 0x6420) << field.position;
    });
    codes.scale = has_scales ? *scale(at) : 0;
    codes.offset = has_offsets ? *offset(at) : 0;
    return codes;
  }

  /// Into a storage that started as zeros. Groups share words, hence the atomics.
  TY_DEVICE void write(Place at, const formats::GroupOf<Block>& codes) const {
    each_word(at, [&](int quad, std::uint32_t* stored, Field field) {
      const std::uint32_t plane = codes.quads[quad] >> field.position;
      const std::uint32_t first = __byte_perm(plane, 0, 0x4140) & field.mask();
      const std::uint32_t second = __byte_perm(plane, 0, 0x4342) & field.mask();
      atomicOr(stored, (first | (second << field.width)) << field.shift);
    });
    if constexpr (has_scales) {
      *scale(at) = static_cast<std::uint8_t>(codes.scale);
    }
    if constexpr (has_offsets) {
      *offset(at) = static_cast<std::uint8_t>(codes.offset);
    }
  }

  std::byte* base;
  PanelLayout layout;
};

}  // namespace tensoryard::cuda
