// Plain quantized weights, made into panels of bytes on the fly.
//
// The rows' raw bytes are transposed, so that each vector holds the same word of many blocks. The
// format's own `fields` then runs on those vectors as it would on one block's words, and unpacks a
// group of every row at once, scales and all, in the order that the tiles want.
#include "tuned/simd/block_lines.hpp"

#if TY_X86_VECTORS
HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

/// The compiler's own vector type, which has all the operators of an integer.
using Lanes [[gnu::vector_size(vector_bytes)]] = std::uint32_t;

HWY_INLINE Words words_of(Lanes bits) { return {reinterpret_cast<decltype(Words::raw)>(bits)}; }
HWY_INLINE Lanes lanes_of(Words bits) { return reinterpret_cast<Lanes>(bits.raw); }
HWY_INLINE Floats real(Lanes whole) { return hn::ConvertTo(df, hn::BitCast(di, words_of(whole))); }

#if TY_AVX512
/// Permutes 64 entries at a time, which takes less than a gather.
template <std::size_t Size>
HWY_INLINE __m512i entries(const std::uint16_t* table, __m512i index) {
  if constexpr (Size == 64) {
    return _mm512_permutex2var_epi16(load(du, table).raw, index, load(du, table + 32).raw);
  } else {
    return _mm512_mask_blend_epi32(_mm512_test_epi32_mask(index, _mm512_set1_epi32(Size / 2)),
                                   entries<Size / 2>(table, index),
                                   entries<Size / 2>(table + (Size / 2), index));
  }
}
#endif

template <const std::size_t Size>
HWY_NOINLINE Lanes look_up_lanes(const std::uint16_t* table, Lanes index) {
#if TY_AVX512
  return lanes_of({entries<Size>(table, words_of(index).raw)}) & 0xffff;
#else
  const Words pairs = hn::GatherIndex(du, reinterpret_cast<const std::uint32_t*>(table),
                                      hn::BitCast(di, words_of(index / 2)));
  return (lanes_of(pairs) >> (16 * (index & 1))) & 0xffff;
#endif
}

/// One block from each of `lanes` rows, as a source for the SDK's reader.
struct SideBySide {
  using Word = Lanes;

  const Lanes* words;
  const std::byte* shown;  ///< the block whose members `fields` points to
  int lead;                ///< bytes in `words` before the block's first

  template <int Bytes>
  Lanes load(const void* from) const {
    const int64_t at = lead + (static_cast<const std::byte*>(from) - shown);
    const int shift = 8 * static_cast<int>(at & 3);
    const Lanes low = words[at >> 2] >> shift;
    return shift + (8 * Bytes) > 32 ? low | (words[(at >> 2) + 1] << (32 - shift)) : low;
  }

  template <std::size_t Size>
  static Lanes look_up(const std::array<std::uint16_t, Size>& table, Lanes index) {
    return look_up_lanes<Size>(table.data(), index);
  }
};

/// Transposes `bytes` bytes of each of `rows` rows. Further lanes repeat the last row.
HWY_NOINLINE void turn(const std::byte* first, int64_t stride, int64_t rows, int64_t bytes,
                       Lanes* words) {
  const auto square_from = [&](int64_t at, auto count, auto row_of) TY_LAMBDA {
    std::array<Words, lanes> square;
    unrolled<lanes>([&](auto row) TY_LAMBDA {
      square[row] = hn::BitCast(du, load(hn::Repartition<std::uint8_t, decltype(du)>(),
                                         first + (row_of(row) * stride) + at, count));
    });
    transpose(square);
    unrolled<lanes>([&](auto word) TY_LAMBDA { words[(at / 4) + word] = lanes_of(square[word]); });
  };
  int64_t at = 0;
  for (; rows == lanes && at + vector_bytes <= bytes; at += vector_bytes) {
    square_from(at, Whole{}, [](int64_t row) { return row; });
  }
  for (; at < bytes; at += vector_bytes) {
    square_from(at, static_cast<int>(bytes - at),
                [&](int64_t row) { return std::min(row, rows - 1); });
  }
}

template <class Block>
class BytePanels {
  static constexpr formats::Format format = Block::format;
  static constexpr BlockLayout layout = BlockLayout::bytes_of(format);
  static constexpr int groups_per_step = step_length / format.group;
  /// Makes a block's codes start on a word.
  static constexpr int lead = (4 - (offsetof(Block, codes) % 4)) % 4;
  static constexpr int block_words = sdk::ceil_div(lead + int{sizeof(Block)}, 4);
  static constexpr int64_t batch = 1024 / format.length;  // blocks that are transposed at once

 public:
  HWY_FLATTEN static void make(const Slab& slab, std::byte* panel) {
    constexpr int64_t panel_bytes = format.length / step_length * BlockLines<layout>::block_bytes;
    const int64_t stride = slab.column_stride / format.length * int64_t{sizeof(Block)};
    const int64_t blocks = slab.depth / format.length;
    // With a word on each side, of which a block that is realigned uses no bit.
    std::array<Lanes, (sdk::ceil_div(batch * int{sizeof(Block)}, vector_bytes) * lanes) + 2> words;
    for (int64_t first = 0; first < blocks; first += batch) {
      const int64_t count = std::min(batch, blocks - first);
      for (int64_t left = 0; left < panel_width; left += lanes) {
        const int64_t top = std::min(left, slab.columns - 1);
        turn(slab.data + (top * stride) + (first * sizeof(Block)), stride,
             std::min<int64_t>(lanes, slab.columns - top), count * sizeof(Block), &words[1]);
        for (int64_t block = 0; block < count; ++block) {
          std::array<Lanes, block_words> shifted;
          put(aligned(words.data(), 4 - lead + (block * sizeof(Block)), shifted),
              panel + ((first + block) * panel_bytes) + (4 * left));
        }
      }
    }
  }

 private:
  /// The words from the byte `start` on.
  static const Lanes* aligned(const Lanes* words, int64_t start,
                              std::array<Lanes, block_words>& shifted) {
    words += start >> 2;
    const int shift = 8 * static_cast<int>(start & 3);
    if (shift == 0) {
      return words;
    }
    const Lanes right = Lanes{} + shift;
    for (int word = 0; word < block_words; ++word) {
      shifted[word] = (words[word] >> right) | (words[word + 1] << (32 - right));
    }
    return shifted.data();
  }

  static void put(const Lanes* __restrict words, std::byte* __restrict steps) {
    static constexpr Block shown{};
    unrolled<format.groups()>([&](auto index) TY_LAMBDA {
      formats::Group<format.group, Lanes> group;
      Block::fields(shown, index,
                    formats::FieldReader<format.group, SideBySide>{
                        group, {words, reinterpret_cast<const std::byte*>(&shown), lead}});
      constexpr int part = index % groups_per_step;
      const auto line = [&](int at) {
        return steps + (((index / groups_per_step * layout.bytes()) + at) * panel_width);
      };
      unrolled<format.group / 4>([&](auto quad) TY_LAMBDA {
        store(biased_levels<BlockLayout::of(format)>(words_of(group.quads[quad])), du,
              line(layout.codes(0) + (part * format.group) + (4 * quad)));
      });
      const Floats unit = unit_values<format.unit>(hn::BitCast(di, words_of(group.unit)));
      store(scale(unit, group.scale), df, line(layout.units(part)));
      if constexpr (format.has_offset()) {
        store(addend(unit, group), df, line(layout.offset_units(part)));
      }
    });
  }

  static Floats scale(Floats unit, Lanes multiple) {
    if constexpr (format.unit_shift != 0) {
      unit = hn::Mul(unit, splat(1.0F / (1 << format.unit_shift)));
    }
    return format.scale_bits == 0 ? unit : hn::Mul(unit, real(multiple - format.scale_zero));
  }

  static Floats addend(Floats unit, const formats::Group<format.group, Lanes>& group) {
    if constexpr (format.has_offset_unit()) {
      unit = unit_values<formats::Unit::f16>(hn::BitCast(di, words_of(group.offset_unit)));
    }
    return format.offset == formats::Offset::added ? unit
                                                   : hn::Mul(hn::Neg(unit), real(group.offset));
  }
};

}  // namespace

void make_byte_panel(const Slab& slab, std::byte* panel) {
  formats::visit_format(slab.dtype, [&]<class Block>() { BytePanels<Block>::make(slab, panel); });
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
#endif
