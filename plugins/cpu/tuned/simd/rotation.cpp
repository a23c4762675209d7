// rope, rotate and timestep_embedding. Rows that share their angles are taken together, so that the
// sines and cosines of a position are found once for many heads.
#include <tensoryard/sdk/attention.hpp>
#include <tensoryard/sdk/timesteps.hpp>

#include "tuned/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

constexpr int64_t most_pairs = sheet_capacity / 2;  // at a time
using Table = std::array<float, most_pairs>;

/// Of the view's axes but the last, those along which `angles` repeats go to the back.
TyTensor in_order_of(View angles, int outer_rank, View view) {
  TyTensor ordered = view.raw();
  ordered.rank = outer_rank;
  int place = 0;
  for (const bool repeats : {false, true}) {
    for (int axis = 0; axis < outer_rank; ++axis) {
      if ((angles.stride(axis) == 0) == repeats) {
        ordered.shape[place] = view.extent(axis);
        ordered.strides[place++] = view.stride(axis);
      }
    }
  }
  return ordered;
}

/// Some pairs of some rows, in four views. Tables hold a value for each, a row after another.
struct Patch {
  const sdk::Walk<4>::Offsets& apart;
  sdk::Walk<4>::Offsets at;  ///< of the first row's start
  int64_t rows, first, pairs;

  [[nodiscard]] int64_t count() const { return rows * pairs; }

  /// The rows of view number `index`, from `column` on.
  [[nodiscard]] Sheet in(View view, std::size_t index, int64_t column) const {
    return sheet_at(view, at[index] + (column * view.stride(-1)), view.stride(-1), apart[index]);
  }
};

/// Calls visit(patch) for all of `rows`, which have `half` pairs each, on all threads.
void each_patch(const Call& call, const sdk::Walk<4>& rows, int64_t half, auto visit) {
  const int64_t width = std::clamp<int64_t>(half, 1, 64);
  const int64_t height = most_pairs / width;
  const auto each_of_run = [&](auto at, int64_t count) {
    for (; count > 0; count -= height) {
      for (int64_t first = 0; first < half; first += width) {
        visit(
            Patch{rows.steps(), at, std::min(height, count), first, std::min(width, half - first)});
      }
      for (std::size_t view = 0; view < at.size(); ++view) {
        at[view] += height * rows.steps()[view];
      }
    }
  };
  call.parallel_ranges(
      rows.count(), sdk::round_up(sdk::ceil_div(elements_per_task / 4, half + 1), 16),
      [&](int64_t first, int64_t end, int /*worker*/) { rows.runs(first, end, each_of_run); });
}

/// `values` holds the pairs as they lie, or else the first elements and then the second ones.
void turn(float* values, const Table& cos, const Table& sin, int64_t count, bool is_interleaved) {
  const auto turn_all = [&](float* __restrict first, float* __restrict second, int64_t step)
                            TY_LAMBDA {
                              for (int64_t pair = 0; pair < count; ++pair) {
                                const float x = first[pair * step];
                                const float y = second[pair * step];
                                first[pair * step] = (x * cos[pair]) - (y * sin[pair]);
                                second[pair * step] = (y * cos[pair]) + (x * sin[pair]);
                              }
                            };
  is_interleaved ? turn_all(values, values + 1, 2) : turn_all(values, values + most_pairs, 1);
}

/// The views are the result, x, a and b. find(patch, cos, sin) fills the tables.
void turn_rows(const Call& call, bool is_interleaved, View a, View b, auto find) {
  const View x = call.operand(0);
  const View out = call.result();
  const int64_t half = x.extent(-1) / 2;
  const auto ordered = [&](View view) { return in_order_of(a, x.rank() - 1, view); };
  const auto rows = sdk::walk(ordered(out), ordered(x), ordered(a), ordered(b));
  each_patch(call, rows, half, [&](const Patch& patch) {
    alignas(64) Table cos;
    alignas(64) Table sin;
    alignas(64) std::array<float, 2 * most_pairs> values;
    find(patch, cos, sin);
    const auto each_sheet = [&](auto move) {
      if (is_interleaved) {
        move(2 * patch.first, values.data(), 2 * patch.pairs);
      } else {
        move(patch.first, values.data(), patch.pairs);
        move(half + patch.first, &values[most_pairs], patch.pairs);
      }
    };
    each_sheet([&](int64_t column, float* held, int64_t width) {
      convert_sheet(patch.in(x, 1, column), {run_of(held), width}, patch.rows, width);
    });
    turn(values.data(), cos, sin, patch.count(), is_interleaved);
    each_sheet([&](int64_t column, float* held, int64_t width) {
      convert_sheet({run_of(held), width}, patch.in(out, 0, column), patch.rows, width);
    });
  });
}

/// For `rows` positions, and `pairs` rates.
void find_angles(const Run& positions, int64_t rows, const double* rates, int64_t pairs, Table& cos,
                 Table& sin) {
  const int64_t distinct = positions.step == 0 ? 1 : rows;
  std::array<double, most_pairs> places;
  std::array<double, most_pairs> turns;
  convert(positions, {reinterpret_cast<std::byte*>(places.data()), f64}, distinct);
  for (int64_t row = 0; row < distinct; ++row) {
    for (int64_t pair = 0; pair < pairs; ++pair) {
      turns[(row * pairs) + pair] = places[row] * rates[pair];
    }
  }
  for (int64_t at = 0; at < distinct * pairs; ++at) {
    sin[at] = sdk::angle_of(turns[at]);
  }
  for_pieces_of<lanes>(distinct * pairs, [&](int64_t at, auto count) TY_LAMBDA {
    const Floats angles = load(df, &sin[at], count);
    store(math::cos(angles), df, &cos[at]);
    store(math::sin(angles), df, &sin[at]);
  });
  for (Table* const table : {&cos, &sin}) {
    convert_sheet({run_of(table->data()), 0}, {run_of(table->data() + pairs), pairs},
                  rows - distinct, pairs);
  }
}

std::optional<int64_t> scratch_for_rates(const Call& call) {
  return byte_size(f64, call.result().extent(-1) / 2);
}

/// Each pair's turns for a step of the position: from any `freqs`, or else the powers of `ratio`.
const double* find_rates(const Call& call, View freqs, double ratio) {
  auto* const rates = reinterpret_cast<double*>(call.scratch());
  double frequency = 1;
  for (int64_t pair = 0; pair < call.result().extent(-1) / 2; ++pair, frequency *= ratio) {
    rates[pair] =
        sdk::turns_in_radian *
        (freqs ? freqs.read<double>(freqs.offset() + (pair * freqs.stride(0))) : frequency);
  }
  return rates;
}

void rope(const Call& call) {
  const View positions = call.operand(1);
  const double* const rates = find_rates(call, call.operand(2), sdk::frequency_ratio(call));
  turn_rows(call, call.option(1).integer != 0, positions, positions,
            [&](const Patch& patch, Table& cos, Table& sin) {
              find_angles({positions.at(patch.at[2]), positions.dtype(), patch.apart[2]},
                          patch.rows, rates + patch.first, patch.pairs, cos, sin);
            });
}

void rotate(const Call& call) {
  turn_rows(call, call.option(0).integer != 0, call.operand(1), call.operand(2),
            [&](const Patch& patch, Table& cos, Table& sin) {
              for (const auto& [index, table] : {std::pair(1, &cos), std::pair(2, &sin)}) {
                convert_sheet(patch.in(call.operand(index), index + 1, patch.first),
                              {run_of(table->data()), patch.pairs}, patch.rows, patch.pairs);
              }
            });
}

void timestep_embedding(const Call& call) {
  const View t = call.operand(0);
  const auto parts = sdk::Timesteps::of(call);
  const double* const rates = find_rates(call, {}, std::exp2(parts.log2_ratio));
  const auto rows = sdk::walk(t, parts.sines, parts.cosines, parts.zeros);
  each_patch(call, rows, View(parts.sines).extent(-1), [&](const Patch& patch) {
    alignas(64) Table cos;
    alignas(64) Table sin;
    find_angles({t.at(patch.at[0]), t.dtype(), patch.apart[0]}, patch.rows, rates + patch.first,
                patch.pairs, cos, sin);
    convert_sheet({run_of(sin.data()), patch.pairs}, patch.in(parts.sines, 1, patch.first),
                  patch.rows, patch.pairs);
    convert_sheet({run_of(cos.data()), patch.pairs}, patch.in(parts.cosines, 2, patch.first),
                  patch.rows, patch.pairs);
  });
  for (int64_t row = 0; parts.has_zeros() && row < rows.count(); ++row) {
    call.result().write(rows[row][3], 0.0F);
  }
}

}  // namespace

void add_rotation(sdk::Kernels& kernels) {
  const sdk::Rule floats = stageable_floats();
  kernels.add({.op = "rope",
               .operands = {floats, sdk::any_dense, sdk::any_float},
               .result = floats,
               .options = "base style",
               .flags = TY_IN_PLACE,
               .prepare = scratch_for_rates,
               .run = rope});
  kernels.add({.op = "rotate",
               .operands = {floats, floats, floats},
               .result = floats,
               .options = "style",
               .flags = TY_IN_PLACE,
               .run = rotate});
  kernels.add(sdk::Timesteps::row(sdk::any_dense, floats, timestep_embedding, scratch_for_rates));
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
