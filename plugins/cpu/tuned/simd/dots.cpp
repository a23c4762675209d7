// Plain weight rows against a few f32 rows: each weight is read once, in order, and decoded to f32.
#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

template <class Weight, int Rows>
HWY_FLATTEN void dot(const std::byte* weights, int64_t depth, const float* x, int64_t stride,
                     float* sums) {
  std::array<Pair, Rows> now;
  now.fill(both(splat(0)));
  std::array<Pair, Rows> next = now;  // they take turns, to keep more additions in flight
  const auto take = [&](int64_t index, Pair values) TY_LAMBDA {
    // The weights are one stream, across rows too, which the CPU's own prefetcher follows too late.
    __builtin_prefetch(weights + 4096 + (index * sizeof(Weight)), 0, 2);
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      const float* const from = x + (row * stride) + index;
      const Pair sum = mul_add(values, {load(df, from), load(df, from + lanes)}, now[row]);
      now[row] = Rows <= 2 ? next[row] : sum;
      next[row] = Rows <= 2 ? sum : next[row];
    }
  };
  const Strip strip{const_cast<std::byte*>(weights), sdk::dtype_of<Weight>};
  for_pairs(depth, [&](int64_t index, auto count)
                       TY_LAMBDA { take(index, AnyFloat::read(strip, index, count)); });
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) {
    sums[row] = sum_of(now[row] + next[row]);
  }
}

template <class Weight>
constexpr Dots dots{dot<Weight, 1>, dot<Weight, 2>, dot<Weight, 3>, dot<Weight, 4>};

#if !TY_BLOCK_ENGINES
/// Where there are no engines for quantized weights, a few blocks at a time are decoded.
HWY_NOINLINE void dot_decoded(Dtype dtype, int rows, const std::byte* weights, int64_t depth,
                              const float* x, int64_t stride, float* sums) {
  const Decode decode = decoder_for(dtype);
  alignas(64) std::array<float, 1024> values;
  std::byte* const decoded = run_of(values.data()).data;
  std::fill_n(sums, rows, 0.0F);
  for (int64_t k = 0; k < depth; k += std::ssize(values)) {
    const int64_t length = std::min(std::ssize(values), depth - k);
    std::array<float, most_dot_rows> piece;
    decode(weights + byte_size(dtype, k), length, {decoded, f32});
    dots<float>[rows - 1](decoded, length, x + k, stride, piece.data());
    std::transform(sums, sums + rows, piece.begin(), sums, std::plus{});
  }
}

template <Dtype Format, int Rows>
void block_dot(const std::byte* weights, int64_t depth, const float* x, int64_t stride,
               float* sums) {
  dot_decoded(Format, Rows, weights, depth, x, stride, sums);
}

template <Dtype Format>
constexpr Dots block_dots{block_dot<Format, 1>, block_dot<Format, 2>, block_dot<Format, 3>,
                          block_dot<Format, 4>};
#endif

}  // namespace

const Dots* dots_for(Dtype dtype) {
  const Dots* found = nullptr;
  sdk::Types<float, Float16, Bfloat16>::each(
      [&]<class T>() { found = dtype == sdk::dtype_of<T> ? &dots<T> : found; });
#if !TY_BLOCK_ENGINES
  formats::visit_format(dtype, [&]<class Block>() { found = &block_dots<Block::format.dtype>; });
#endif
  return found;
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
