// What the two ways of doing `attention` share. Both take the keys a tile at a time, and keep for
// each row the peak of its scores so far, and sums that are relative to that.
#pragma once

#include <tensoryard/sdk/attention.hpp>

#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

inline constexpr int tile_keys = 64;
inline constexpr float log2_e = 1.44269504F;
/// Below any score, but finite, so that a row with none yet subtracts it without making a NaN.
inline constexpr float no_peak = std::numeric_limits<float>::lowest();

struct AttentionCall : sdk::Attention {
  explicit AttentionCall(const Call& call)
      : Attention(of(call)), call(call), scale(static_cast<float>(call.option(1).real)) {}

  [[nodiscard]] int64_t length_of(Set set) const {
    const View given = call.operand(4);
    return given ? given.read<int64_t>(lengths.offset + (set.batch * lengths.batch)) : keys;
  }

  /// `count` elements of an operand from its element `first`, as f32.
  static void widen(View view, int64_t first, int64_t step, int64_t count, float* values) {
    if (is_quantized(view.dtype())) {
      decoder_for(view.dtype())(view.at(first), count, {reinterpret_cast<std::byte*>(values)});
    } else {
      convert({view.at(first), view.dtype(), step}, run_of(values), count);
    }
  }

  /// Puts a row's mask on `count` scores that lie `step` apart.
  void apply_mask(Set set, int64_t row, int64_t first_key, int count, float* scores,
                  int64_t step) const {
    const View given = call.operand(3);
    std::array<float, tile_keys> values;
    widen(given, row_in(mask, set, row) + (first_key * mask.column), mask.column, count,
          values.data());
    const bool is_bool = given.dtype() == boolean;
    for (int key = 0; key < count; ++key) {
      float& score = scores[key * step];
      score = is_bool ? (values[key] != 0 ? score : -INFINITY) : score + values[key];
    }
  }

  void write_row(Set set, int64_t row, const Run& values) const {
    const View out = call.result();
    convert(values, {out.at(row_in(result, set, row)), out.dtype(), result.column}, value_width);
  }

  const Call& call;
  float scale;
};

/// e^x for x <= 0. Below -87 it is 0, and NaN stays.
HWY_INLINE Floats exp_of_negative(Floats x) {
  const Floats anchor =
      splat(0x1.8p23F + 127);  // rounds, and leaves a biased exponent in the low bits
  const Floats power = hn::Mul(x, splat(log2_e));
  const Floats anchored = hn::Add(power, anchor);
  const Floats part = hn::Sub(power, hn::Sub(anchored, anchor));
  Floats sum = splat(0.00133908634F);  // 2^part, to 2e-7; exactly 1 at 0
  for (const float coefficient :
       {0.00967603192F, 0.0555035711F, 0.240221075F, 0.693147188F, 1.0F}) {
    sum = hn::MulAdd(sum, part, splat(coefficient));
  }
  return hn::IfThenZeroElse(
      hn::Lt(x, splat(-87)),
      hn::Mul(sum, hn::BitCast(df, hn::ShiftLeft<23>(hn::BitCast(du, anchored)))));
}

/// A row at a time, with its columns across the lanes: for few rows, as in generation.
struct ByRows {
  /// The floats that `attend` needs for itself, and for each row's state.
  static int64_t workspace(const AttentionCall& work);
  static int64_t state_length(const AttentionCall& work) {
    return pitch(work.value_width) + pair_length;
  }
  static int64_t pitch(int64_t width) { return sdk::round_up(width, 32); }

  /// Starts the states of `count` rows, and takes in some of the keys.
  static void attend(const AttentionCall& work, sdk::Attention::Set set, int64_t first_row,
                     int count, int64_t first_key, int64_t end_key, float* states,
                     float* workspace);
  /// Merges a row's states, which lie `step` apart, and writes the result.
  static void finish(const AttentionCall& work, sdk::Attention::Set set, int64_t row, float* states,
                     int64_t parts, int64_t step);

  static constexpr int most_rows = std::max(lanes, 4);
};

/// With a row in each lane: for many rows, as in a prompt.
struct ByLanes {
  static int64_t workspace(const AttentionCall& work);
  static void attend(const AttentionCall& work, sdk::Attention::Set set, int64_t first_row,
                     int64_t count, bool has_bf16_dot, float* workspace);

  static constexpr int most_rows = 256;
};

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
