// dequantize, and embedding from a block format.
#include <tensoryard/sdk/matrices.hpp>
#include <tensoryard/sdk/operands.hpp>

#include "kernels/blocks.hpp"
#include "kernels/rows.hpp"

namespace tensoryard::vulkan {
namespace {

constexpr int threads = 128;

/// A GPU wants neighbouring threads to write neighbouring bytes. A CPU wants each load done once.
std::uint32_t run_sharers(const Features& features) { return features.is_software ? 1 : 4; }

/// With ids, `source` is a table.
void decode(Job& job, sdk::View source, sdk::View ids, sdk::View target) {
  if (!job.runs) {
    return;
  }
  const TyTensor rows = ids ? sdk::repeated_row(source, source.offset(), target) : source.raw();
  Layout layout = ids ? Layout::along_last({target, rows, ids}) : Layout::merged({target, rows});
  layout.forms[1] = 0;
  const std::uint32_t sharers = sdk::is_in_runs(source, run_length) && layout.rows.steps[1] == 1
                                    ? run_sharers(job.features())
                                    : 0;
  const struct {
    Rows rows;
    Blocks blocks;
    std::int64_t table_rows, row_stride;
    std::uint32_t ids_form;
  } parameters{layout.rows, Blocks::of(job.call, source), ids ? source.extent(0) : 0,
               ids ? source.stride(0) : 0, std::exchange(layout.forms[2], 0)};
  const std::int64_t count = sharers == 0 ? target.count() : target.count() / run_length * sharers;
  job.launch(shaders::decode, with_format(layout.constants({sharers}), source), parameters,
             sdk::ceil_div(count, threads),
             ids ? Refusal{sdk::bad_id, source.extent(0)} : Refusal{});
}

/// f64 takes a second launch, so that devices without it can run the first.
void decode_call(Job& job) {
  const sdk::View result = job.call.result();
  const TyTensor target = result.dtype() == f64 ? job.temporary(result, f32) : result.raw();
  decode(job, job.call.operand(0), job.call.operand(1), target);
  if (result.dtype() == f64) {
    job.cast(target, result);
  }
}

std::optional<std::int64_t> prepare(const sdk::Call& call) {
  return needing_f64(call, call.result().dtype() == f64) ? Job::prepare<decode_call>(call)
                                                         : std::nullopt;
}

}  // namespace

void add_decoding(sdk::Kernels& kernels) {
  for (const char* packing : {plane_packing, no_packing}) {
    const sdk::Rule source = sdk::any_quantized.with(TY_STRIDED, packing);
    kernels.add({.op = "dequantize",
                 .operands = {source},
                 .result = sdk::any_float,
                 .prepare = prepare,
                 .run = Job::run<decode_call>});
    kernels.add({.op = "embedding",
                 .operands = {source, sdk::any_integer},
                 .result = sdk::any_float,
                 .prepare = prepare,
                 .run = Job::run<decode_call>,
                 .variant = "decode"});
  }
}

}  // namespace tensoryard::vulkan
