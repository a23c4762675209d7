// Plain quantized weights, made into panels of bytes on the fly.
//
// The rows' raw bytes are transposed, so that each vector holds the same word of many blocks. The
// format's own `fields` then runs on those vectors as it would on one block's words, and unpacks a
// group of every row at once, scales and all, in the order that the tiles want.
#include "tuned/simd/block_lines.hpp"
#include "tuned/simd/side_by_side.hpp"

#if TY_BLOCK_ENGINES
HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

HWY_INLINE Floats real(Lanes whole) { return hn::ConvertTo(df, hn::BitCast(di, words_of(whole))); }

/// Transposes `bytes` bytes of each of `rows` rows. Further lanes repeat the last row.
HWY_NOINLINE void turn(const std::byte* first, int64_t stride, int64_t rows, int64_t bytes,
                       Lanes* words, Prefetch& prefetch, int steps_a_square) {
  const auto square_from = [&](const std::byte* from, auto count) TY_LAMBDA {
    std::array<Words, lanes> square;
    unrolled<lanes>([&](auto row) TY_LAMBDA {
      Words loaded =
          hn::BitCast(du, load(hn::Repartition<std::uint8_t, decltype(du)>(), from, count));
      from += std::is_same_v<decltype(count), Whole> || row + 1 < rows ? stride : 0;
#if TY_X86_VECTORS  // or each row is loaded twice, and its address is spilled
      asm("" : "+v"(loaded.raw), "+r"(from));
#endif
      square[row] = loaded;
    });
    transpose(square);
    unrolled<lanes>([&](auto word) TY_LAMBDA { words[word] = lanes_of(square[word]); });
  };
  for (int64_t at = 0; at < bytes; at += vector_bytes, words += lanes) {
    prefetch.step(steps_a_square);
    if (rows == lanes && at + vector_bytes <= bytes) {
      square_from(first + at, Whole{});
    } else {
      square_from(first + at, static_cast<int>(bytes - at));
    }
  }
}

template <class Block>
class BytePanels {
  static constexpr formats::Format format = Block::format;
  static constexpr BlockLayout layout = BlockLayout::bytes_of(format);
  static constexpr int groups_per_step = step_length / format.group;
  static constexpr bool has_grid = format.has_codebook() && !format.reassembles;
  /// Makes a block's codes start on a word.
  static constexpr int lead = (4 - (offsetof(Block, codes) % 4)) % 4;
  static constexpr int block_words = sdk::ceil_div(lead + int{sizeof(Block)}, 4);
  static constexpr int64_t batch = 512 / format.length;  // blocks that are transposed at once
  /// So that transposing fetches as much ahead as unpacking does.
  static constexpr int steps_a_square =
      ((2 * vector_bytes * format.length / step_length / int{sizeof(Block)}) + 1) / 2;

 public:
  HWY_FLATTEN static void make(const Slab& slab, std::byte* panel) {
    constexpr int64_t panel_bytes = format.length / step_length * BlockLines<layout>::block_bytes;
    const int64_t stride = slab.column_stride / format.length * int64_t{sizeof(Block)};
    const int64_t blocks = slab.depth / format.length;
    // With a word on each side, of which a block that is realigned uses no bit.
    std::array<Lanes, (sdk::ceil_div(batch * int{sizeof(Block)}, vector_bytes) * lanes) + 2> words;
    Prefetch prefetch = *slab.prefetch;
    for (int64_t first = 0; first < blocks; first += batch) {
      const int64_t count = std::min(batch, blocks - first);
      for (int64_t left = 0; left < panel_width; left += lanes) {
        const int64_t top = std::min(left, slab.columns - 1);
        turn(slab.data + (top * stride) + (first * sizeof(Block)), stride,
             std::min<int64_t>(lanes, slab.columns - top), count * sizeof(Block), &words[1],
             prefetch, steps_a_square);
        for (int64_t block = 0; block < count; ++block) {
          std::array<Lanes, block_words> shifted;
          put(aligned(words.data(), 4 - lead + (block * sizeof(Block)), shifted),
              panel + ((first + block) * panel_bytes) + (4 * left), prefetch);
        }
      }
    }
    *slab.prefetch = prefetch;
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

  HWY_FLATTEN HWY_INLINE static formats::Group<format.group, Lanes> read(const Lanes* words,
                                                                         int index,
                                                                         Lookups& lookups,
                                                                         bool collects) {
    static constexpr Block shown{};
    formats::Group<format.group, Lanes> group;
    Block::fields(
        shown, index,
        formats::FieldReader<format.group, SideBySide>{
            group,
            {words, reinterpret_cast<const std::byte*>(&shown), lead, lookups, index, collects}});
    return group;
  }

  HWY_FLATTEN static void put(const Lanes* __restrict words, std::byte* __restrict steps,
                              Prefetch& prefetch) {
    Lookups lookups;
    if constexpr (has_grid) {
      unrolled<format.groups()>([&](auto index) TY_LAMBDA { read(words, index, lookups, true); });
      lookups.resolve(lookups);
    }
    unrolled<format.groups()>([&](auto index) TY_LAMBDA {
      const auto group = read(words, index, lookups, false);
      constexpr int part = index % groups_per_step;
      if constexpr (part == 0) {
        prefetch.step();
      }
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
