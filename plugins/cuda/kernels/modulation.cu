// ada_values, modulate and gated_residual, each in one pass over memory.
#include <tensoryard/sdk/operands.hpp>

#include "device/modulate.cuh"
#include "device/rows.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

// In each formula, the first `mains` of the result and the operands are as a rule in one dtype.

struct Modulate {
  static constexpr std::size_t mains = 2, arity = 3;
  TY_DEVICE static Typed apply(const std::array<Typed, arity>& given, Dtype /*result*/) {
    const auto& [x, scale, shift] = given;
    return modulated(x, scale, shift);
  }
};

struct GatedResidual {
  static constexpr std::size_t mains = 3, arity = 3;
  TY_DEVICE static Typed apply(const std::array<Typed, arity>& given, Dtype /*result*/) {
    const auto& [x, update, gate] = given;
    return x + (update * gate);
  }
};

struct AdaValues {
  static constexpr std::size_t mains = 2, arity = 2;
  TY_DEVICE static Typed apply(const std::array<Typed, arity>& given, Dtype result) {
    const auto& [timestep, table] = given;
    return table.as(result) + timestep.as(result);
  }
};

template <class Formula, class Known>
__global__ __launch_bounds__(sweep_threads) void blend(
    const __grid_constant__ Sweep<Formula::arity + 1> sweep) {
  using Set = typename Known::Set;
  sweep.each([&](const auto& found, Piece piece) {
    const auto lines = Known::tell(found, Formula::mains);
    std::array<Typed, Formula::arity> given;
    TY_UNROLLED for (std::size_t index = 0; index < Formula::arity; ++index) {
      given[index] = fetch_typed<Set>(lines[index + 1], piece);
    }
    put<Set>(lines[0], piece, Formula::apply(given, lines[0].dtype).as(lines[0].dtype).raw);
  });
}

template <class Formula>
void launch_blend(const sdk::Call& call, const std::array<sdk::View, Formula::arity + 1>& views) {
  const Sweep sweep(call, Rows<Formula::arity + 1>::merged(views));
  launch(call,
         best_known<UsualMixes>(views, Formula::mains,
                                [&]<class Known>() { return blend<Formula, Known>; }),
         sweep.grid(), sweep);
}

template <class Formula>
void run(const sdk::Call& call) {
  launch_blend<Formula>(call, {call.result(), call.operand(0), call.operand(1), call.operand(2)});
}

void ada_values(const sdk::Call& call) {
  const auto [table, timestep] = sdk::AdaTerms::of(call);
  launch_blend<AdaValues>(call, {call.result(), timestep, table});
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
