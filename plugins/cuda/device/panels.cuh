// The packed layout of quantized weights, for any block format.
//
// Rows go in panels of 32, and a panel in steps of 64 columns, both padded with zeros. A panel is
// one run of memory. A warp reads a step in 16-byte pieces, and each lane then holds just what the
// tensor cores want from it. With g = lane / 4 and t = lane % 4, that is, for each of the rows g,
// g + 8, g + 16 and g + 24, a quad from each of the step's four slices of 16 columns: the codes at
// 2t, 2t + 1, 2t + 8 and 2t + 9.
//
// The codes of an even slice and the next are joined two by two, and split over planes of 16, 8, 4
// and 2 bits. So at least half of all codes lie in one piece. In each plane a quad's bits lie at
// the same place in the four bytes of a word.
//
//   panel    stretches, each of one step, or of as many as share a unit
//   stretch  its steps; then each lane's units, each followed by its offset unit
//   step     the lanes' words of codes; then each lane's scales, each followed by its offset
//
// A lane keeps the units, scales and offsets of row g + 8t, and shares them with its three mates.
#pragma once

#include <tensoryard/formats/all.hpp>

#include "device/chunk.cuh"
#include "device/launch.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {

inline constexpr int step_columns = 64;
inline constexpr int step_slices = 4;
inline constexpr int lane_rows = 4;

/// A slice's codes, in their own order or as the quads of four lanes.
using Slice = std::array<std::uint32_t, 4>;

template <class Block>
struct Panels {
  static constexpr int bits = Block::format.code_bits;
  static constexpr int group = Block::format.group;
  static constexpr int span = Block::format.span;
  static constexpr bool has_codebook = Block::format.has_codebook();
  static constexpr bool has_scales = Block::format.scale_bits != 0;
  static constexpr bool has_offsets = Block::format.offset_bits != 0;
  static constexpr bool has_offset_units = Block::format.has_offset_unit();
  static_assert(bits <= 8 && Block::format.scale_bits <= 8 && Block::format.offset_bits <= 8);

  static constexpr int group_slices = group / 16;
  static constexpr int step_groups = step_columns / group;
  static constexpr int step_spans = sdk::ceil_div(step_columns, span);
  static constexpr int stretch_steps = sdk::ceil_div(span, step_columns);
  static constexpr int unit_bytes = formats::unit_bytes(Block::format.unit);

  // What a lane reads: codes for a step, a scale and offset for a group, units for a span.
  static constexpr int code_words = 2 * bits;
  static constexpr int group_bytes = int{has_scales} + int{has_offsets};
  static constexpr int span_bytes = unit_bytes + (has_offset_units ? 2 : 0);

  static constexpr int code_bytes = 4 * warp_lanes * code_words;
  static constexpr int step_bytes = code_bytes + (warp_lanes * step_groups * group_bytes);
  static constexpr int unit_array_bytes = warp_lanes * step_spans * span_bytes;
  static constexpr int stretch_bytes = (stretch_steps * step_bytes) + unit_array_bytes;

  /// Where a quad's bits lie in one plane of a lane's words.
  struct Field {
    int word;
    formats::Bits bits;
  };

  /// Calls visit(field) for each plane that has some of the quad. `row` counts the lane's four.
  template <class Visit>
  TY_DEVICE static void each_field(unsigned row, unsigned slice, Visit visit) {
    const int own = slice % 2 == 0 ? 0 : bits;  // where the code starts, among the joined bits
    TY_UNROLLED for (int width = 16; width > 1; width /= 2) {
      const int plane = (2 * bits) & -(2 * width);
      const int first = std::max(plane, own);
      const int end = std::min(plane + width, own + bits);
      if (((2 * bits) & width) != 0 && first < end) {
        // Unsigned, so that the compiler sees where two slices share a word.
        const unsigned bit = (width * ((2 * row) + (slice / 2))) + first - plane;
        visit(Field{plane + static_cast<int>(bit / 8),
                    {end - first, static_cast<int>(bit % 8), first - own}});
      }
    }
  }

  /// A pair of neighbours lies in alternate bytes of a quad, where one mask makes two 16-bit
  /// floats of it. Codes that must first be looked up, half a word at a time, stay together.
  TY_DEVICE static Slice to_lanes(const Slice& codes) {
    constexpr unsigned first = has_codebook ? 0x5410 : 0x5140;
    return {__byte_perm(codes[0], codes[2], first), __byte_perm(codes[0], codes[2], first + 0x2222),
            __byte_perm(codes[1], codes[3], first),
            __byte_perm(codes[1], codes[3], first + 0x2222)};
  }

  TY_DEVICE static Slice from_lanes(const Slice& quads) {
    constexpr unsigned first = has_codebook ? 0x5410 : 0x6420;
    constexpr unsigned second = has_codebook ? 0x7632 : 0x7531;
    return {__byte_perm(quads[0], quads[1], first), __byte_perm(quads[2], quads[3], first),
            __byte_perm(quads[0], quads[1], second), __byte_perm(quads[2], quads[3], second)};
  }

  // Where things lie, in bytes. A lane's words come in pieces of four, and an odd width ends with
  // one of two.
  template <class Index>
  TY_DEVICE static Index step_in_panel(Index step) {
    return (step * step_bytes) + (step / stretch_steps * unit_array_bytes);
  }
  template <class Index>
  TY_DEVICE static Index units_in_panel(Index step) {
    return (step / stretch_steps * stretch_bytes) + (stretch_steps * step_bytes);
  }
  TY_DEVICE static unsigned word_in_step(unsigned lane, int word) {
    const int piece_words = bits % 2 == 0 || word < code_words - 2 ? 4 : 2;
    return 4 * (((word & ~3) * warp_lanes) + (lane * piece_words) + (word & 3));
  }
  TY_DEVICE static unsigned scale_in_step(unsigned lane, unsigned index = 0) {
    return code_bytes + (group_bytes * ((lane * step_groups) + index));
  }
  TY_DEVICE static unsigned unit_in_units(unsigned lane, unsigned index = 0) {
    return span_bytes * ((lane * step_spans) + (index * group / span));
  }

  /// Calls visit<count>(first) for each piece of a lane's words.
  template <class Visit>
  TY_DEVICE static void each_piece(Visit visit) {
    TY_UNROLLED for (int first = 0; first + 4 <= code_words; first += 4) {
      visit.template operator()<4>(first);
    }
    if constexpr (bits % 2 != 0) {
      visit.template operator()<2>(code_words - 2);
    }
  }

  TY_DEVICE Panels(std::byte* panel, std::uint64_t step)
      : step_(panel + step_in_panel(step)), units_(panel + units_in_panel(step)) {}

  TY_DEVICE void write(unsigned lane, const std::array<std::uint32_t, code_words>& words) const {
    each_piece([&]<int Count>(int first) {
      using Piece = Vector<std::uint32_t, Count>;
      *reinterpret_cast<Piece*>(step_ + word_in_step(lane, first)) =
          sdk::load<Piece>(&words[first]);
    });
  }

  /// Each field of the step's group `index` but its codes.
  TY_DEVICE void write_factors(unsigned row, unsigned index,
                               const formats::GroupOf<Block>& from) const {
    units(row, index) = from.unit | (has_offset_units ? from.offset_unit << 16 : 0);
    if constexpr (group_bytes != 0) {
      scales(row, index) =
          (has_scales ? from.scale : 0) | (has_offsets ? from.offset << offset_shift : 0);
    }
  }

  [[nodiscard]] TY_DEVICE formats::GroupOf<Block> read(unsigned row, unsigned index) const {
    formats::GroupOf<Block> unpacked;
    TY_UNROLLED for (int slice = 0; slice < group_slices; ++slice) {
      Slice quads{};
      each_field(row / 8, (index % step_groups * group_slices) + slice, [&](Field field) {
        TY_UNROLLED for (int t = 0; t < 4; ++t) {
          const std::byte* const word = step_ + word_in_step((row % 8 * 4) + t, field.word);
          quads[t] |=
              field.bits.read(*reinterpret_cast<const std::uint32_t*>(word), formats::each_byte);
        }
      });
      sdk::store(&unpacked.quads[4 * slice], from_lanes(quads));
    }
    const std::uint32_t both = units(row, index);
    unpacked.unit = has_offset_units ? both & 0xffff : both;
    unpacked.offset_unit = has_offset_units ? both >> 16 : 0;
    if constexpr (group_bytes != 0) {
      const std::uint32_t bytes = scales(row, index);
      unpacked.scale = has_scales ? bytes & 0xff : 0;
      unpacked.offset = has_offsets ? bytes >> offset_shift : 0;
    }
    return unpacked;
  }

 private:
  static_assert(!has_offset_units || unit_bytes == 2);
  static constexpr int offset_shift = has_scales ? 8 : 0;

  // A unit with its offset unit, and a scale with its offset, are each one access.
  template <int Bytes>
  TY_DEVICE static auto& bits_at(std::byte* place) {
    return *reinterpret_cast<stored::Bits<std::array<std::byte, Bytes>>*>(place);
  }
  TY_DEVICE static unsigned keeper(unsigned row) { return (row % 8 * 4) + (row / 8); }
  [[nodiscard]] TY_DEVICE auto& units(unsigned row, unsigned index) const {
    return bits_at<span_bytes>(units_ + unit_in_units(keeper(row), index));
  }
  [[nodiscard]] TY_DEVICE auto& scales(unsigned row, unsigned index) const {
    return bits_at<group_bytes>(step_ + scale_in_step(keeper(row), index));
  }

  std::byte *step_, *units_;
};

/// Of a panel with rows of `columns`.
template <class Block>
std::int64_t panel_bytes(std::int64_t columns) {
  return sdk::ceil_div(columns, Panels<Block>::stretch_steps * step_columns) *
         Panels<Block>::stretch_bytes;
}

}  // namespace tensoryard::cuda
