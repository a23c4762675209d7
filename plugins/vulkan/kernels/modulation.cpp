// ada_values, modulate and gated_residual.
#include <tensoryard/sdk/operands.hpp>

#include "kernels/rows.hpp"

namespace tensoryard::vulkan {
namespace {

/// As blend.comp has them.
enum Formula : std::uint8_t { ada, modulate, gated_residual };

void ada_values(Job& job) {
  const auto [table, timestep] = sdk::AdaTerms::of(job.call);
  sweep(job, shaders::blend, Layout::merged({job.call.result(), table, timestep}), {ada});
}

template <Formula Wanted>
void blend(Job& job) {
  const sdk::Call& call = job.call;
  sweep(job, shaders::blend,
        Layout::merged({call.result(), call.operand(0), call.operand(1), call.operand(2)}),
        {Wanted});
}

}  // namespace

void add_modulation(sdk::Kernels& kernels) {
  kernels.add({.op = "ada_values",
               .operands = {floats, floats},
               .result = floats,
               .run = Job::run<ada_values>});
  for (const auto& [op, run] : {std::pair("modulate", &Job::run<blend<modulate>>),
                                std::pair("gated_residual", &Job::run<blend<gated_residual>>)}) {
    kernels.add({.op = op,
                 .operands = {floats, floats, floats},
                 .result = floats,
                 .flags = TY_IN_PLACE,
                 .run = run});
  }
}

}  // namespace tensoryard::vulkan
