// cumsum, sort and topk, in the launches that the SDK's ScanPass and SortPass describe.
#include <tensoryard/sdk/scan.hpp>
#include <tensoryard/sdk/sorting.hpp>

#include "kernels/rows.hpp"

namespace tensoryard::vulkan {
namespace {

template <class Pass>
struct Parameters {
  Rows rows;
  Pass pass;
};

void cumsum(Job& job) {
  const int axis = sdk::Lines::axis_of(job.call);
  sdk::ScanPass::each(job, job.call.operand(0).with_last(axis), job.call.result().with_last(axis),
                      piece_length, [&](const sdk::ScanPass& pass, sdk::View x, sdk::View out) {
                        const Layout layout = Layout::along_last({x, out});
                        job.launch(shaders::scan, layout.constants({}),
                                   Parameters<sdk::ScanPass>{layout.rows, pass}, pass.groups());
                      });
}

}  // namespace

void sort_into(Job& job, sdk::View x, sdk::View values, sdk::View indices, bool is_descending) {
  Layout layout = Layout::along_last({x, values, indices});
  // It takes one element at a time, so all views of a dtype can share a pipeline.
  layout.forms = {static_cast<std::uint32_t>(x.dtype()) | strided};
  const std::int64_t entry_bytes = info(x.dtype()).block_bytes == 8 ? 16 : 8;
  sdk::SortPass::each(job, sdk::Lines::of({x, values, indices}, -1), entry_bytes,
                      [&](const sdk::SortPass& pass) {
                        const struct {
                          Parameters<sdk::SortPass> shared;
                          std::int64_t flip;
                        } parameters{{layout.rows, pass}, is_descending ? -1 : 0};
                        job.launch(shaders::sort, layout.constants({pass.ways > 0 ? 1U : 0U}),
                                   parameters, pass.groups);
                      });
}

void add_lines(sdk::Kernels& kernels) {
  kernels.add({.op = "cumsum",
               .operands = {floats | integers},
               .result = floats | sdk::Rule{i64},
               .options = "axis",
               .flags = TY_IN_PLACE,
               .prepare = Job::prepare<cumsum>,
               .run = Job::run<cumsum>});
  sdk::add_sorting_rows<Job>(kernels);
}

}  // namespace tensoryard::vulkan
