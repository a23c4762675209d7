// ada_values, modulate and gated_residual, each in one pass over memory.
#include "device/modulate.cuh"
#include "device/rows.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

struct Modulate {
  template <class T>
  TY_DEVICE static T apply(const T& x, const T& scale, const T& shift) {
    return modulated(x, scale, shift);
  }
};

struct GatedResidual {
  template <class T>
  TY_DEVICE static T apply(const T& x, const T& update, const T& gate) {
    return x + (update * gate);
  }
};

template <class Formula, class Set>
__global__ __launch_bounds__(sweep_threads) void blend(const __grid_constant__ Sweep<4> sweep) {
  sweep.each([&](const std::array<Line, 4>& lines, Piece piece) {
    const auto& [result, a, b, c] = lines;
    const std::array raw{fetch<Set>(a, piece), fetch<Set>(b, piece), fetch<Set>(c, piece)};
    const auto blended = Formula::apply(Typed<Set>::from(raw[0], a), Typed<Set>::from(raw[1], b),
                                        Typed<Set>::from(raw[2], c));
    store<Set>(result, piece, blended.values);
  });
}

template <class Formula>
void run(const sdk::Call& call) {
  const std::array views{call.result(), call.operand(0), call.operand(1), call.operand(2)};
  const Sweep sweep(call, Rows<4>::merged(views));
  launch(call, with_tightest_set(views, []<class Set>(Set) { return blend<Formula, Set>; }),
         sweep.grid(), sweep);
}

/// An `add` of two views in the result's shape.
void ada_values(const sdk::Call& call) {
  const sdk::View table = call.operand(0);
  const sdk::View timestep = call.operand(1);
  const auto shaped = [&](sdk::View operand, std::int64_t part_stride) {
    TyTensor view = call.result().raw();
    view.storage = &operand.storage();
    view.offset = operand.offset();
    std::ranges::fill(view.strides, 0);
    view.strides[0] = part_stride;
    view.strides[view.rank - 1] = operand.stride(-1);
    return view;
  };
  TyTensor parts = shaped(timestep, table.extent(1) * timestep.stride(-1));
  std::copy_n(timestep.raw().strides, timestep.rank(), parts.strides + 1);
  add_into(call, shaped(table, table.stride(0)), parts, call.result());
}

}  // namespace

void add_modulation(sdk::Kernels& kernels) {
  const sdk::Rule floats = Floats::rule();
  kernels.add(
      {.op = "ada_values", .operands = {floats, floats}, .result = floats, .run = ada_values});
  for (const auto& [op, function] :
       {std::pair("modulate", &run<Modulate>), std::pair("gated_residual", &run<GatedResidual>)}) {
    kernels.add({.op = op,
                 .operands = {floats, floats, floats},
                 .result = floats,
                 .flags = TY_IN_PLACE,
                 .run = function});
  }
}

}  // namespace tensoryard::cuda
