// copy, cast, concat, and embedding from a dense table.
#include <tensoryard/sdk/operands.hpp>

#include "kernels/rows.hpp"

namespace tensoryard::vulkan {
namespace {

bool converts_f64(Dtype from, Dtype to) { return from != to && (from == f64 || to == f64); }

const Shader& shader_for(sdk::View source, sdk::View target) {
  return converts_f64(source.dtype(), target.dtype()) ? shaders::move_doubles : shaders::move;
}

std::optional<std::int64_t> can_convert(const sdk::Call& call) {
  bool needs_f64 = false;
  for (int index = 0; index < call.operand_count(); ++index) {
    needs_f64 |= converts_f64(call.operand(index).dtype(), call.result().dtype());
  }
  return needing_f64(call, needs_f64);
}

/// False, with nothing done, unless this is a plain copy that swaps the dense axis for another.
bool transpose(Job& job, sdk::View source, sdk::View target) {
  constexpr int side = 64;
  const int down = sdk::dense_axis(source, side / 4);
  const int across = sdk::dense_axis(target, side / 4);
  if (source.dtype() != target.dtype() || info(source.dtype()).block_bytes > 4 || down < 0 ||
      across < 0 || down == across) {
    return false;
  }
  const TyTensor to = sdk::View(target.narrowed(down, 0, 1)).with_last(across);
  TyTensor from = sdk::View(source.narrowed(down, 0, 1)).with_last(across);
  from.strides[from.rank - 1] = 1;
  Layout layout = Layout::along_last({to, from});
  layout.allow_jumps(0, target.stride(down));
  layout.allow_jumps(1, source.stride(across));
  const struct {
    Rows rows;
    std::int64_t height, target_pitch, source_pitch;
  } parameters{layout.rows, target.extent(down), target.stride(down), source.stride(across)};
  job.launch(shaders::transpose, layout.forms, parameters,
             layout.rows.count * sdk::ceil_div(layout.rows.width, side) *
                 sdk::ceil_div(parameters.height, side));
  return true;
}

void cast(Job& job) { job.cast(job.call.operand(0), job.call.result()); }

void concat(Job& job) {
  job.spread();
  sdk::each_part(job.call, [&](sdk::View part, sdk::View place) { job.cast(part, place); });
}

std::optional<std::int64_t> can_look_up(const sdk::Call& call) {
  return needing_f64(call, converts_f64(call.operand(0).dtype(), call.result().dtype()));
}

void embedding(Job& job) {
  const sdk::View table = job.call.operand(0);
  const sdk::View result = job.call.result();
  Layout layout = Layout::along_last(
      {result, sdk::repeated_row(table, table.offset(), result), job.call.operand(1)});
  layout.allow_jumps(1, table.stride(0));
  sweep(job, shader_for(table, result), layout, {}, std::array{table.extent(0), table.stride(0)},
        {sdk::bad_id, table.extent(0)});
}

}  // namespace

void Job::cast(sdk::View source, sdk::View target) {
  if (!transpose(*this, source, target)) {
    sweep<2>(*this, shader_for(source, target), Layout::merged({target, source}));
  }
}

void add_movement(sdk::Kernels& kernels) {
  const sdk::Rule& dense = sdk::any_dense;
  for (const char* op : {"copy", "cast"}) {
    kernels.add({.op = op,
                 .operands = {dense},
                 .result = dense,
                 .flags = TY_IN_PLACE,
                 .prepare = can_convert,
                 .run = Job::run<cast>});
  }
  kernels.add({.op = "concat",
               .operands = {dense},
               .result = dense,
               .options = "axis",
               .prepare = can_convert,
               .run = Job::run<concat>});
  kernels.add({.op = "embedding",
               .operands = {dense, sdk::any_integer},
               .result = dense,
               .prepare = can_look_up,
               .run = Job::run<embedding>});
}

}  // namespace tensoryard::vulkan
