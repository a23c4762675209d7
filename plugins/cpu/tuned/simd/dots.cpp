// Plain weight rows against a few f32 rows: each weight is read once, in order, and decoded to f32.
#include "tuned/simd/decode.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

/// The weights are one stream, across rows too, which the CPU's own prefetcher follows too late.
constexpr int64_t lead = 4096;

template <class Weight, int Rows>
class DenseDot {
 public:
  HWY_FLATTEN static void run(const DotWork& work) {
    for (int64_t left = 0; left < work.columns; left += columns) {
      std::array<Strip, columns> strips;
      unrolled<columns>([&](auto column) TY_LAMBDA {
        const int64_t own = std::min(left + column, work.columns - 1);
        strips[column] = {const_cast<std::byte*>(work.weights) + (own * work.column_bytes),
                          sdk::dtype_of<Weight>};
      });
      Sums sums;
      unrolled<Rows * columns * sets>([&](auto at) TY_LAMBDA { sums[at] = splat(0); });
      for_pairs(work.depth, [&](int64_t index, auto count)
                                TY_LAMBDA { add_pair(work, strips, index, count, sums); });
      unrolled<Rows * columns>([&](auto at) TY_LAMBDA {
        const Floats first = sums[at * sets];
        if (const int64_t column = left + (at % columns); column < work.columns) {
          work.sums[(at / columns * dot_width) + column] +=
              sum_of(sets == 1 ? first : hn::Add(first, sums[(at * sets) + sets - 1]));
        }
      });
    }
  }

 private:
  /// Several rows of x outgrow the first cache, so each read of them serves several columns.
  static constexpr int widest = TY_AVX512 && Rows > 2 ? 4 : 2;
  static constexpr int columns = Rows > 1 && lanes >= 8 ? widest : 1;
  static constexpr int sets = columns == 1 ? 2 : 1;  // to keep more additions in flight
  using Sums = std::array<Floats, std::size_t{Rows} * columns * sets>;

  HWY_INLINE static void add_pair(const DotWork& work, const std::array<Strip, columns>& strips,
                                  int64_t index, auto count, Sums& sums) {
    const int64_t ahead = columns == 1 ? lead : columns * work.column_bytes;
    std::array<Pair, Rows> x;
    unrolled<Rows>([&](auto row) TY_LAMBDA {
      const float* const from = work.x + (row * work.x_stride) + index;
      x[row] = {load(df, from), load(df, from + lanes)};
    });
    unrolled<columns>([&](auto column) TY_LAMBDA {
      __builtin_prefetch(strips[0].data + ahead +
                         (((index * columns) + (column * pair_length)) * sizeof(Weight)));
      const Pair values = AnyFloat::read(strips[column], index, count);
      unrolled<Rows>([&](auto row) TY_LAMBDA {
        constexpr int at = ((row * columns) + column) * sets;
        sums[at] = hn::MulAdd(values.a, x[row].a, sums[at]);
        sums[at + sets - 1] = hn::MulAdd(values.b, x[row].b, sums[at + sets - 1]);
      });
    });
  }
};

template <class Weight>
constexpr Dots dense_dots{DenseDot<Weight, 1>::run, DenseDot<Weight, 2>::run,
                          DenseDot<Weight, 3>::run, DenseDot<Weight, 4>::run};

#if TY_X86_VECTORS
/// Codes that are whole bytes take so little decoding that one row is best served without panels.
template <class Block>
HWY_FLATTEN void byte_dot(const DotWork& work) {
  for (int64_t column = 0; column < work.columns; ++column) {
    std::array<Floats, 4> sums{};  // they take turns
    const std::byte* block = work.weights + (column * work.column_bytes);
    for (const float* x = work.x; x != work.x + work.depth;
         x += Block::format.length, block += sizeof(Block)) {
      unrolled<sdk::ceil_div(int{sizeof(Block)}, 64)>(
          [&](auto line) TY_LAMBDA { __builtin_prefetch(block + lead + (64 * line)); });
      for_each_vector(*reinterpret_cast<const Block*>(block), [&](int at, Floats values) TY_LAMBDA {
        sums = {sums[1], sums[2], sums[3], hn::MulAdd(values, load(df, x + at), sums[0])};
      });
    }
    work.sums[column] += sum_of(Pair{sums[0], sums[1]} + Pair{sums[2], sums[3]});
  }
}

template <class Block>
constexpr Dots block_dots{byte_dot<Block>};
template <class Block>
constexpr bool has_block_dots = Block::format.code_bits == 8;
#elif !TY_BLOCK_ENGINES
/// Where there are no engines for quantized weights, a few blocks at a time are decoded.
HWY_NOINLINE void dot_decoded(Dtype dtype, int rows, const DotWork& work) {
  const Decode decode = decoder_for(dtype);
  alignas(64) std::array<float, 1024> values;
  std::byte* const decoded = run_of(values.data()).data;
  for (int64_t column = 0; column < work.columns; ++column) {
    for (int64_t k = 0; k < work.depth; k += std::ssize(values)) {
      const int64_t length = std::min(std::ssize(values), work.depth - k);
      decode(work.weights + (column * work.column_bytes) + byte_size(dtype, k), length,
             {decoded, f32});
      dense_dots<float>[rows - 1](
          {decoded, 0, 1, length, work.x + k, work.x_stride, work.sums + column});
    }
  }
}

template <Dtype Format, int Rows>
void block_dot(const DotWork& work) {
  dot_decoded(Format, Rows, work);
}

template <class Block, Dtype Format = Block::format.dtype>
constexpr Dots block_dots{block_dot<Format, 1>, block_dot<Format, 2>, block_dot<Format, 3>,
                          block_dot<Format, 4>};
template <class Block>
constexpr bool has_block_dots = true;
#endif

}  // namespace

const Dots* dots_for(Dtype dtype) {
  const Dots* found = nullptr;
  sdk::Types<float, Float16, Bfloat16>::each(
      [&]<class T>() { found = dtype == sdk::dtype_of<T> ? &dense_dots<T> : found; });
#if !TY_NEON_DOT
  formats::visit_format(dtype, [&]<class Block>() {
    if constexpr (has_block_dots<Block>) {
      found = &block_dots<Block>;
    }
  });
#endif
  return found;
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
