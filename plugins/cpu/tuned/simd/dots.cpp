// Plain weight rows against a few f32 rows: each weight is read once, in order, and decoded to f32.
#include <bit>

#include "tuned/simd/decode.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

template <class Weight>
constexpr Dtype dtype_of_weight() {
  if constexpr (sdk::Element<Weight>) {
    return sdk::dtype_of<Weight>;
  } else {
    return Weight::format.dtype;
  }
}

/// `Weight` is a block, or a dense element.
template <class Weight, int Rows>
HWY_FLATTEN void dot(const std::byte* weights, int64_t depth, const float* x, int64_t stride,
                     float* sums) {
  std::array<Pair, Rows> now;
  now.fill(both(splat(0)));
  std::array<Pair, Rows> next = now;  // they take turns, to keep more additions in flight
  const auto take = [&](int64_t index, Pair values) TY_LAMBDA {
    // The weights are one stream, across rows too, which the CPU's own prefetcher follows too late.
    constexpr DtypeInfo stored = info(dtype_of_weight<Weight>());
    constexpr int64_t per_line = std::bit_floor(64U * stored.block_length / stored.block_bytes);
    if (per_line <= pair_length || index % stored.block_length % per_line == 0) {
      __builtin_prefetch(weights + 4096 + (index * stored.block_bytes / stored.block_length), 0, 2);
    }
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      const float* const from = x + (row * stride) + index;
      const Pair sum = mul_add(values, {load(df, from), load(df, from + lanes)}, now[row]);
      now[row] = Rows <= 2 ? next[row] : sum;
      next[row] = Rows <= 2 ? sum : next[row];
    }
  };
  if constexpr (sdk::Element<Weight>) {
    const Strip strip{const_cast<std::byte*>(weights), sdk::dtype_of<Weight>};
    for_pairs(depth, [&](int64_t index, auto count)
                         TY_LAMBDA { take(index, AnyFloat::read(strip, index, count)); });
  } else {
    for_decoded<Weight>(weights, depth, take);
  }
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) {
    sums[row] = sum_of(now[row] + next[row]);
  }
}

template <class Weight>
constexpr Dots dots{dot<Weight, 1>, dot<Weight, 2>, dot<Weight, 3>, dot<Weight, 4>};

}  // namespace

const Dots* dots_for(Dtype dtype) {
  const Dots* found = nullptr;
  sdk::Types<float, Float16, Bfloat16>::each(
      [&]<class T>() { found = dtype == sdk::dtype_of<T> ? &dots<T> : found; });
  formats::visit_format(dtype, [&]<class Block>() { found = &dots<Block>; });
  return found;
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
