// A state is a row's sums of values, then its peak and its total weight. Keys and values in a dense
// float are read where they lie; any others are first widened, a tile at a time.
#include "tuned/simd/attention.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

using Set = sdk::Attention::Set;

/// Rows of k or v, as strips.
struct Tile {
  Strip first;
  int64_t step;  // in bytes

  Tile(View view, const sdk::Attention::Axes& axes, Set set, int64_t key, int count, float* room) {
    const int64_t width = view.extent(3);
    const int64_t start = sdk::Attention::key_in(axes, set, key);
    if (is_vector_float(view.dtype()) && axes.column == 1) {
      first = {view.at(start), view.dtype()};
      step = byte_size(view.dtype(), axes.row);
      return;
    }
    for (int index = 0; index < count; ++index) {
      AttentionCall::widen(view, start + (index * axes.row), axes.column, width,
                           room + (index * width));
    }
    first = {reinterpret_cast<std::byte*>(room)};
    step = byte_size(f32, width);
  }

  HWY_INLINE Pair read(int key, int64_t column, auto count) const {
    return AnyFloat::read({first.data + (key * step), first.dtype}, column, count);
  }
};

HWY_INLINE Pair pair_at(const float* values) {
  return {load(df, values), load(df, values + lanes)};
}

/// Four keys at a time, so that their sums overlap.
void score(const float* query, const Tile& keys, int count, int64_t width, float* scores) {
  for (int first = 0; first < count; first += 4) {
    std::array<Pair, 4> sums;
    sums.fill(both(hn::Zero(df)));
    for_pairs(width, [&](int64_t column, auto length) TY_LAMBDA {
      const Pair part = pair_at(query + column);
      unrolled<4>([&](auto key) TY_LAMBDA {
        sums[key] =
            mul_add(part, keys.read(std::min(first + key, count - 1), column, length), sums[key]);
      });
    });
    for (int key = 0; key < 4; ++key) {
      scores[first + key] = sum_of(sums[key]);
    }
  }
}

/// Turns scores into weights, and gives what the earlier sums must shrink by.
float weigh(float* scores, float& peak, float& total) {
  Floats peaks = splat(peak);
  for (int key = 0; key < tile_keys; key += lanes) {
    peaks = hn::Max(load(df, scores + key), peaks);
  }
  peaks = hn::MaxOfLanes(df, peaks);
  Floats totals = hn::Zero(df);
  for (int key = 0; key < tile_keys; key += lanes) {
    const Floats weights = exp_of_negative(hn::Sub(load(df, scores + key), peaks));
    store(weights, df, scores + key);
    totals = hn::Add(totals, weights);
  }
  const float shrink = hn::GetLane(exp_of_negative(hn::Sub(splat(peak), peaks)));
  peak = hn::GetLane(peaks);
  total = (total * shrink) + sum_of(totals);
  return shrink;
}

/// A value with no weight is never read: it may be hidden, and NaN.
void add_values(const float* weights, const Tile& values, int count, int64_t width, float shrink,
                float* sums) {
  for_pairs(width, [&](int64_t column, auto length) TY_LAMBDA {
    std::array<Pair, 2> parts{both(hn::Zero(df)), both(hn::Zero(df))};
    for (int first = 0; first < count; first += 2) {
      unrolled<2>([&](auto turn) TY_LAMBDA {
        if (const float weight = weights[first + turn]; weight != 0 && first + turn < count) {
          parts[turn] =
              mul_add(both(splat(weight)), values.read(first + turn, column, length), parts[turn]);
        }
      });
    }
    const Pair sum = mul_add(pair_at(sums + column), both(splat(shrink)), parts[0] + parts[1]);
    store(sum.a, df, sums + column);
    store(sum.b, df, sums + column + lanes);
  });
}

}  // namespace

int64_t ByRows::workspace(const AttentionCall& work) {
  return (most_rows * pitch(work.width)) + (tile_keys * (work.width + work.value_width));
}

void ByRows::attend(const AttentionCall& work, Set set, int64_t first_row, int count,
                    int64_t first_key, int64_t end_key, float* states, float* workspace) {
  const int64_t length = work.length_of(set);
  const int64_t query_pitch = pitch(work.width);
  const int64_t sums_length = pitch(work.value_width);
  float* const room = workspace + (most_rows * query_pitch);
  std::fill_n(workspace, count * query_pitch, 0.0F);
  std::fill_n(states, count * state_length(work), 0.0F);
  for (int row = 0; row < count; ++row) {
    AttentionCall::widen(work.call.operand(0), work.row_in(work.q, set, first_row + row),
                         work.q.column, work.width, workspace + (row * query_pitch));
    states[(row * state_length(work)) + sums_length] = no_peak;
  }
  end_key = std::min(end_key, work.seen_by(first_row + count - 1, length));
  for (int64_t key = first_key; key < end_key; key += tile_keys) {
    const auto loaded = static_cast<int>(std::min<int64_t>(tile_keys, end_key - key));
    const Tile keys(work.call.operand(1), work.k, set, key, loaded, room);
    const Tile values(work.call.operand(2), work.v, set, key, loaded,
                      room + (tile_keys * work.width));
    for (int row = 0; row < count; ++row) {
      const auto seen = static_cast<int>(
          std::clamp<int64_t>(work.seen_by(first_row + row, length) - key, 0, loaded));
      alignas(64) std::array<float, tile_keys> scores;
      score(workspace + (row * query_pitch), keys, seen, work.width, scores.data());
      for (int index = 0; index < tile_keys; ++index) {
        scores[index] = index < seen ? scores[index] * work.scale : -INFINITY;
      }
      if (work.call.operand(3)) {
        work.apply_mask(set, first_row + row, key, seen, scores.data(), 1);
      }
      float* const state = states + (row * state_length(work));
      const float shrink = weigh(scores.data(), state[sums_length], state[sums_length + 1]);
      add_values(scores.data(), values, seen, work.value_width, shrink, state);
    }
  }
}

void ByRows::finish(const AttentionCall& work, Set set, int64_t row, float* states, int64_t parts,
                    int64_t step) {
  const int64_t end = pitch(work.value_width);
  float peak = no_peak;
  for (int64_t part = 0; part < parts; ++part) {
    peak = std::max(peak, states[(part * step) + end]);
  }
  float total = 0;
  for (int64_t part = 0; part < parts; ++part) {
    const float* const state = states + (part * step);
    const float share = std::exp(state[end] - peak);
    total += share * state[end + 1];
    for (int64_t column = 0; column < work.value_width; ++column) {
      states[column] = (share * state[column]) + (part > 0 ? states[column] : 0);
    }
  }
  const float factor = total == 0 ? 0 : 1 / total;
  for (int64_t column = 0; column < work.value_width; ++column) {
    states[column] *= factor;
  }
  work.write_row(set, row, run_of(states));
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
