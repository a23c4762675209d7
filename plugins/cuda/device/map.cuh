// The SDK's elementwise formulas over floats, with a kernel for each.
#pragma once

#include <tensoryard/sdk/elementwise.hpp>

#include "device/quick.cuh"
#include "device/rows.cuh"

namespace tensoryard::cuda {

using Condition = Among<Bool>;

/// The Rows are the result and then the operands.
template <class T, std::size_t Arity>
struct Map {
  Sweep<Arity + 1> sweep;
  std::array<T, Arity> scalars;
  Dtype working;
  int formula;  // its place in the SDK's list
};

template <class Op, class T>
TY_DEVICE Chunk<T> apply_each(const Chunk<T>* operands) {
  Chunk<T> values;
  TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
    if constexpr (has_sigmoid<Op>) {
      values[at] = Op::apply(Quick(operands[0][at])).value;
    } else {
      values[at] = sdk::elementwise::apply<Op>(operands[0][at], operands[Op::arity / 2][at],
                                               operands[Op::arity - 1][at]);
    }
  }
  return values;
}

template <class T>
TY_DEVICE Chunk<T> repeated(T value) {
  return {value, value, value, value, value, value, value, value};
}

// Left to itself, the compiler would spill with three operands, to fit one more block.
template <class Op, class Known>
__global__ __launch_bounds__(sweep_threads, Op::arity == 3 ? 3 : 0) void map_floats(
    const __grid_constant__ Map<float, Op::arity> job) {
  using Set = typename Known::Set;
  constexpr int first_value = std::is_same_v<Op, sdk::elementwise::Where> ? 1 : 0;
  job.sweep.each([&](const auto& found, Piece piece) {
    const auto lines = Known::tell(found, 0);
    std::array<Floats::Raw, Op::arity> raw;
    TY_UNROLLED for (int index = first_value; index < Op::arity; ++index) {
      raw[index] = lines[index + 1] ? fetch<Set>(lines[index + 1], piece) : Floats::Raw{};
    }
    std::array<Chunk<float>, Op::arity> operands;
    if constexpr (first_value == 1) {
      operands[0] = load<float, Condition>(lines[1], piece);
    }
    TY_UNROLLED for (int index = first_value; index < Op::arity; ++index) {
      const Line& line = lines[index + 1];
      operands[index] =
          line ? widen<float, Floats>(raw[index], line.dtype) : repeated(job.scalars[index]);
      if (!Set::is_aligned && line && line.dtype != job.working) {
        round_to<Floats>(job.working, operands[index]);
      }
    }
    using Result =
        std::conditional_t<Op::kind == sdk::elementwise::Kind::comparison, Condition, Set>;
    store<Result>(lines[0], piece, apply_each<Op>(operands.data()));
  });
}

/// The result, and then the operands.
template <std::size_t Arity>
std::array<sdk::View, Arity + 1> views_of(const sdk::Call& call) {
  std::array<sdk::View, Arity + 1> views{call.result()};
  for (int index = 0; index < call.operand_count(); ++index) {
    views[index + 1] = call.operand(index);
  }
  return views;
}

template <class T, std::size_t Arity>
void launch_map(const sdk::Call& call, void (*kernel)(Map<T, Arity>), int formula = 0) {
  std::array<T, Arity> scalars{};
  for (int index = 0; index < call.operand_count(); ++index) {
    const sdk::View operand = call.operand(index);
    scalars[index] = operand.is_scalar() ? operand.read<T>(0) : T{};
  }
  const Sweep sweep(call, Rows<Arity + 1>::merged(views_of<Arity>(call)));
  launch(call, kernel, sweep.grid(), {sweep, scalars, call.working(), formula});
}

/// Only formulas over the reals do enough work on a byte to need kernels for a known dtype.
template <class Op>
void run_floats(const sdk::Call& call) {
  auto* kernel = map_floats<Op, KnowingNothing>;
  if constexpr (Op::kind == sdk::elementwise::Kind::real) {
    kernel = best_known<NarrowMixes>(views_of<Op::arity>(call), 0,
                                     [&]<class Known>() { return map_floats<Op, Known>; });
  }
  launch_map(call, kernel);
}

// In trigonometry.cu.
extern template void run_floats<sdk::elementwise::Sin>(const sdk::Call& call);
extern template void run_floats<sdk::elementwise::Cos>(const sdk::Call& call);

}  // namespace tensoryard::cuda
