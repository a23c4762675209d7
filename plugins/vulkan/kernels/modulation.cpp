// ada_values, modulate, gated_residual and the gated activations.
#include <tensoryard/sdk/operands.hpp>

#include "kernels/rows.hpp"

namespace tensoryard::vulkan {
namespace {

/// As blend.comp has them.
enum Formula : std::uint8_t { ada, modulate, gated_residual, swiglu, geglu };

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
  const auto add = [&](const char* op, std::size_t operands, sdk::Run run) {
    kernels.add({.op = op,
                 .operands = std::vector(operands, floats),
                 .result = floats,
                 .flags = TY_IN_PLACE,
                 .run = run});
  };
  add("modulate", 3, Job::run<blend<modulate>>);
  add("gated_residual", 3, Job::run<blend<gated_residual>>);
  add("swiglu", 2, Job::run<blend<swiglu>>);
  add("geglu", 2, Job::run<blend<geglu>>);
}

}  // namespace tensoryard::vulkan
