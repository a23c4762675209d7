// Engines for dense weights. A panel holds, for each position along K, a 32-bit word for each
// column: one f32, or two consecutive 16-bit floats.
#include "tuned/simd/tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

constexpr int tile_rows = TY_AVX512 ? 12 : 6;  // two sums a row, in three quarters of the registers
constexpr int line_bytes = 2 * vector_bytes;   // one word of each column

template <class T>
struct Panels {
  static constexpr Dtype dtype = sdk::dtype_of<T>;
  static constexpr int per_word = 4 / sizeof(T);
  static constexpr int step_words = step_length / per_word;

  static void pack(const Slab& slab, std::byte* panel) {
    if (slab.column_stride == 1 && slab.depth_stride != 1 && slab.dtype == dtype) {
      pack_across(slab, panel);
      return;
    }
    constexpr int64_t span = 256;
    for (int64_t k = 0; k < slab.depth; k += span, panel += span / per_word * line_bytes) {
      const int64_t depth = std::min(span, slab.depth - k);
      const int64_t padded_depth = sdk::round_up(depth, step_length);
      const std::byte* const first = slab.data + byte_size(slab.dtype, k * slab.depth_stride);
      if (slab.dtype == dtype && slab.depth_stride == 1 && slab.columns == panel_width &&
          depth == padded_depth) {
        turn(first, slab.column_stride * int64_t{sizeof(T)}, depth / per_word, panel);
        continue;
      }
      alignas(64) std::array<std::array<T, span>, panel_width> gathered;
      for (int column = 0; column < panel_width; ++column) {
        const int64_t filled = column < slab.columns ? depth : 0;
        if (filled != 0) {
          gather(slab, first + byte_size(slab.dtype, column * slab.column_stride), depth,
                 gathered[column].data());
        }
        std::fill(gathered[column].data() + filled, gathered[column].data() + padded_depth, T{});
      }
      turn(reinterpret_cast<const std::byte*>(gathered.data()), sizeof gathered[0],
           padded_depth / per_word, panel);
    }
  }

  static void extract(const std::byte* panel, int column, int64_t blocks, std::byte* plain) {
    for (int64_t word = 0; word < blocks * step_words; ++word) {
      std::memcpy(plain + (4 * word), panel + (word * line_bytes) + (int64_t{4} * column), 4);
    }
  }

 private:
  static void gather(const Slab& slab, const std::byte* first, int64_t depth, T* values) {
    auto* const target = reinterpret_cast<std::byte*>(values);
    if (is_quantized(slab.dtype)) {
      decoder_for(slab.dtype)(first, depth, {target, dtype});
    } else {
      convert({const_cast<std::byte*>(first), slab.dtype, slab.depth_stride}, {target, dtype},
              depth);
    }
  }

  /// Makes lines from columns that lie `stride` bytes apart.
  static void turn(const std::byte* columns, int64_t stride, int64_t words, std::byte* panel) {
    for (int64_t half = 0; half < 2; ++half) {
      for (int64_t word = 0; word < words; word += lanes) {
        std::array<Words, lanes> square;
        unrolled<lanes>([&](auto at) TY_LAMBDA {
          square[at] = load(du, columns + (((half * lanes) + at) * stride) + (4 * word));
        });
        transpose(square);
        unrolled<lanes>([&](auto at) TY_LAMBDA {
          store(square[at], du, panel + ((word + at) * line_bytes) + (half * vector_bytes));
        });
      }
    }
  }

  /// For weights whose columns are adjacent, as the second matrix of `matmul` has them.
  static void pack_across(const Slab& slab, std::byte* panel) {
    const auto lanes_at = [&](int64_t k, int half) TY_LAMBDA {
      const int count = k < slab.depth ? static_cast<int>(slab.columns) - (half * lanes) : 0;
      const std::byte* const from =
          slab.data + (((k * slab.depth_stride) + (int64_t{half} * lanes)) * int64_t{sizeof(T)});
      if constexpr (per_word == 1) {
        return count >= lanes ? load(du, from) : load(du, from, count);
      } else {
        return hn::PromoteTo(du, count >= lanes ? load(dh, from) : load(dh, from, count));
      }
    };
    for (int64_t k = 0; k < sdk::round_up(slab.depth, step_length); k += per_word) {
      for (int half = 0; half < 2; ++half, panel += vector_bytes) {
        store(per_word == 1 ? lanes_at(k, half)
                            : hn::Or(lanes_at(k, half), hn::ShiftLeft<16>(lanes_at(k + 1, half))),
              du, panel);
      }
    }
  }
};

/// An arithmetic says how one line of a panel meets one row's record.
struct InF32 {
  using Weight = float;
  using Activation = float;

  HWY_INLINE static void stage(Pair values, std::byte* record, int at) {
    F32::write(values, {record}, at, Whole{});
  }

  HWY_INLINE static void multiply_add(Pair& sum, Words a, Words b, const std::byte* x) {
    sum = mul_add({hn::BitCast(df, a), hn::BitCast(df, b)}, both(splat(sdk::load<float>(x))), sum);
  }
};

template <class T>
struct Widened : InF32 {
  using Weight = T;

  /// The first or the second weight of each word.
  template <int Index>
  HWY_INLINE static Floats weights(Words words) {
    if constexpr (std::is_same_v<T, Bfloat16>) {
      return Index == 0 ? lower_halves(words) : upper_halves(words);
    } else {
      const Words bits =
          Index == 0 ? hn::And(words, hn::Set(du, 0xffff)) : hn::ShiftRight<16>(words);
      return widen_f16(hn::DemoteTo(dh, hn::BitCast(di, bits)));
    }
  }

  HWY_INLINE static void multiply_add(Pair& sum, Words a, Words b, const std::byte* x) {
    sum = mul_add({weights<0>(a), weights<0>(b)}, both(splat(sdk::load<float>(x))), sum);
    sum = mul_add({weights<1>(a), weights<1>(b)}, both(splat(sdk::load<float>(x + 4))), sum);
  }
};

#if TY_AVX512
struct InBf16 {
  using Weight = Bfloat16;
  using Activation = Bfloat16;

  HWY_INLINE static void stage(Pair values, std::byte* record, int /*at*/) {
    store(narrow_for_dot(values), du, record);
  }

  HWY_INLINE static void multiply_add(Pair& sum, Words a, Words b, const std::byte* x) {
    add_bf16_products(sum, a, b, x);
  }
};
#endif

template <class Arithmetic>
struct Dense {
  using Layout = Panels<typename Arithmetic::Weight>;
  static constexpr int record_bytes = step_length * sizeof(typename Arithmetic::Activation);

  static void stage(const float* values, int64_t steps, const RowRecords& row) {
    const Strip in{run_of(const_cast<float*>(values)).data, f32};
    for (int64_t step = 0; step < steps; ++step) {
      for (int at = 0; at < step_length; at += pair_length) {
        Arithmetic::stage(F32::read(in, (step * step_length) + at, Whole{}), row.at(step), at);
      }
    }
  }

  template <int Rows>
  struct Tile {
    static void run(const TileWork& work) {
      // With few rows, alternate lines go to a second set of sums, to keep more in flight.
      constexpr int sets = 2 * Rows <= tile_rows ? 2 : 1;
      constexpr int word_bytes = record_bytes / Layout::step_words;
      std::array<Pair, std::size_t{sets} * Rows> sums;
      unrolled<sets * Rows>([&](auto at) TY_LAMBDA { sums[at] = both(splat(0)); });
      const std::byte* line = work.panel;
      Prefetch prefetch = work.prefetch;
      for (int64_t step = 0; step < work.blocks; ++step) {
        const std::byte* x = work.records + (step * Rows * record_bytes);
        prefetch.step();
        const int64_t words =
            Layout::step_words - (step + 1 == work.blocks ? work.padding / Layout::per_word : 0);
#pragma GCC unroll 1
        for (int word = 0; word < words; word += 2, line += 2 * line_bytes, x += 2 * word_bytes) {
          unrolled<2>([&](auto turn) TY_LAMBDA {
            const Words a = load(du, line + (turn * line_bytes));
            const Words b = load(du, line + (turn * line_bytes) + vector_bytes);
            unrolled<Rows>([&](auto row) TY_LAMBDA {
              Arithmetic::multiply_add(sums[(turn % sets * Rows) + row], a, b,
                                       x + (row * record_bytes) + (turn * word_bytes));
            });
          });
        }
      }
      unrolled<Rows>([&](auto row) TY_LAMBDA {
        finish_row(work, row, sets == 2 ? sums[row] + sums[((sets - 1) * Rows) + row] : sums[row]);
      });
    }
  };

  static constexpr int rows = std::is_same_v<Arithmetic, Widened<Float16>>
                                  ? 4
                                  : (Layout::per_word == 2 && !TY_AVX512 ? 5 : tile_rows);
  static constexpr Engine engine{.panel_width = panel_width,
                                 .block_length = step_length,
                                 .block_bytes = Layout::step_words * line_bytes,
                                 .piece_depth = 1024 * Layout::per_word,
                                 .record_bytes = record_bytes,
                                 .tile_rows = rows,
                                 .recorded_as = sdk::dtype_of<typename Arithmetic::Activation>,
                                 .stage = stage,
                                 .pack = Layout::pack,
                                 .extract = Layout::extract,
                                 .tiles = tiles_up_to<Tile, rows>()};
};

/// Calls widen(line, wide) for each line of an f16 panel, with `wide` moving on by `Growth` lines.
template <int Growth>
HWY_INLINE void widen_lines(const TileWork& work, std::byte* wide, auto widen) {
  const std::byte* const end = work.panel + (work.blocks * step_length / 2 * line_bytes);
  for (const std::byte* line = work.panel; line != end;
       line += line_bytes, wide += Growth * line_bytes) {
    widen(line, wide);
    widen(line + vector_bytes, wide + vector_bytes);
  }
}

void f16_to_f32(const TileWork& work, std::byte* wide) {
  widen_lines<2>(work, wide, [](const std::byte* from, std::byte* to) TY_LAMBDA {
    store(Widened<Float16>::weights<0>(load(du, from)), df, to);
    store(Widened<Float16>::weights<1>(load(du, from)), df, to + line_bytes);
  });
}

#if TY_AVX512
void f16_to_bf16(const TileWork& work, std::byte* wide) {
  widen_lines<1>(work, wide, [](const std::byte* from, std::byte* to) TY_LAMBDA {
    store(
        narrow_for_dot({widen_f16(load(dh, from)), widen_f16(load(dh, from + (vector_bytes / 2)))}),
        du, to);
  });
}
#endif

}  // namespace

void write_sums(const float* sums, std::span<std::byte* const> rows, int64_t left, Dtype dtype) {
  const auto write_as = [&](Dtype known) TY_LAMBDA {
    for (std::byte* const row : rows) {
      AnyFloat::write({load(df, sums), load(df, sums + lanes)}, {row, known}, left, Whole{});
      sums += panel_width;
      // Where the next panel's results will go.
      __builtin_prefetch(row + byte_size(known, left + panel_width), 1, 2);
      __builtin_prefetch(row + byte_size(known, left + (2 * panel_width) - 1), 1, 2);
    }
  };
  dtype == f32 ? write_as(f32) : (dtype == bf16 ? write_as(bf16) : write_as(f16));
}

const Engine& f32_engine() { return Dense<InF32>::engine; }

const Engine& f16_engine() {
  static constexpr Engine engine = [] {
    Engine made = Dense<Widened<Float16>>::engine;
    made.piece_depth = 512;
    made.to_levels = {.wider = &Dense<InF32>::engine, .alone = f16_to_f32, .least_rows = 9};
#if TY_AVX512
    made.to_bf16 = {.alone = f16_to_bf16, .least_rows = 5};
#endif
    return made;
  }();
  return engine;
}

const Engine& bf16_engine([[maybe_unused]] bool has_dot) {
#if TY_AVX512
  if (has_dot) {
    return Dense<InBf16>::engine;
  }
#endif
  return Dense<Widened<Bfloat16>>::engine;
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
