// quantize to q8_0, and from_codes. A thread writes one block.
#include <tensoryard/formats/from_codes.hpp>

#include "kernels/rows.hpp"

namespace tensoryard::vulkan {
namespace {

/// As block_thread.glsl has it.
std::int64_t groups_for(sdk::View result) { return sdk::ceil_div(result.count() / 32, 64); }

void quantize(Job& job) {
  const sdk::Call& call = job.call;
  const Layout layout = Layout::along_last({call.result(), call.operand(0), call.operand(1)});
  job.launch(
      shaders::quantize, layout.forms, layout.rows, groups_for(call.result()),
      {[](std::int64_t row, std::int64_t, std::int64_t) { return sdk::unquantizable(row); }});
}

void from_codes(Job& job) {
  const sdk::Call& call = job.call;
  const Layout layout =
      Layout::along_last({call.result(), call.operand(0), call.operand(1), call.operand(2)});
  const auto run_of = [&](sdk::View factors) {
    return factors ? layout.rows.width / factors.extent(-1) : 1;
  };
  const struct {
    Rows rows;
    std::int64_t scale_run, zero_run, bits;
  } parameters{layout.rows, run_of(call.operand(1)), run_of(call.operand(2)),
               call.option(0).integer};
  const Refusal refusal{[](std::int64_t row, std::int64_t, std::int64_t bits) {
                          return formats::unfit_codes(row, bits);
                        },
                        parameters.bits};
  formats::WithZeroPoints::each([&]<class Block>() {
    if (call.result().dtype() == Block::format.dtype) {
      job.launch(shaders::from_codes,
                 layout.constants({Block::format.code_bits, Block::format.group}), parameters,
                 groups_for(call.result()), refusal);
    }
  });
}

}  // namespace

void add_quantize(sdk::Kernels& kernels) {
  kernels.add({.op = "quantize",
               .operands = {floats, floats},
               .result = sdk::Rule{q8_0}.with(TY_UNIT_STRIDE),
               .run = Job::run<quantize>});
  kernels.add({.op = "from_codes",
               .operands = {sdk::any_integer, floats, sdk::any_integer},
               .result = sdk::Rule{q2_z, q4_z, q8_z, q8_z16}.with(TY_UNIT_STRIDE),
               .options = "bits",
               .run = Job::run<from_codes>});
}

}  // namespace tensoryard::vulkan
