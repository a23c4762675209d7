// The SDK's elementwise formulas over floats, with a kernel for each.
#pragma once

#include <tensoryard/sdk/elementwise.hpp>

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
  TY_UNROLL for (int at = 0; at < chunk_length; ++at) {
    values[at] = sdk::elementwise::apply<Op>(operands[0][at], operands[Op::arity / 2][at],
                                             operands[Op::arity - 1][at]);
  }
  return values;
}

template <class T>
TY_DEVICE Chunk<T> repeated(T value) {
  return {value, value, value, value, value, value, value, value};
}

template <class Op>
__global__ __launch_bounds__(sweep_threads) void map_floats(
    const __grid_constant__ Map<float, Op::arity> job) {
  constexpr int first_value = std::is_same_v<Op, sdk::elementwise::Where> ? 1 : 0;
  job.sweep.each([&](const auto& lines, Piece piece) {
    std::array<Floats::Raw, Op::arity> raw;
    TY_UNROLL for (int index = first_value; index < Op::arity; ++index) {
      raw[index] = fetch<Floats>(lines[index + 1], piece);
    }
    std::array<Chunk<float>, Op::arity> operands;
    if constexpr (first_value == 1) {
      operands[0] = load<float, Condition>(lines[1], piece);
    }
    TY_UNROLL for (int index = first_value; index < Op::arity; ++index) {
      const Line& line = lines[index + 1];
      operands[index] =
          line ? widen<float, Floats>(raw[index], line.dtype) : repeated(job.scalars[index]);
      if (line && line.dtype != job.working) {
        round_to<Floats>(job.working, operands[index]);
      }
    }
    using Result =
        std::conditional_t<Op::kind == sdk::elementwise::Kind::comparison, Condition, Floats>;
    store<Result>(lines[0], piece, apply_each<Op>(operands.data()));
  });
}

template <class T, std::size_t Arity>
void launch_map(const sdk::Call& call, void (*kernel)(Map<T, Arity>), int formula = 0) {
  std::array<sdk::View, Arity + 1> views{call.result()};
  std::array<T, Arity> scalars{};
  for (int index = 0; index < call.operand_count(); ++index) {
    const sdk::View operand = views[index + 1] = call.operand(index);
    scalars[index] = operand.is_scalar() ? operand.read<T>(0) : T{};
  }
  const Sweep sweep(call, Rows<Arity + 1>::merged(views));
  launch(call, kernel, sweep.grid(), {sweep, scalars, call.working(), formula});
}

template <class Op>
void run_floats(const sdk::Call& call) {
  launch_map(call, map_floats<Op>);
}

// In trigonometry.cu.
extern template void run_floats<sdk::elementwise::Sin>(const sdk::Call& call);
extern template void run_floats<sdk::elementwise::Cos>(const sdk::Call& call);

}  // namespace tensoryard::cuda
