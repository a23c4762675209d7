// moe_linear: sorts the ids by expert, gathers the rows of x in that order, and runs the kernels of
// `linear` on batches of them. The host never learns the ids.
#include <bit>

#include "kernels/products.hpp"
#include "runtime/boxes.hpp"

namespace tensoryard::cuda {
namespace {

/// What an expert that is in use gets, if all get the same.
std::int64_t rows_each(const sdk::Call& call) {
  return sdk::ceil_div(rows_of(call), std::max(call.operand(1).extent(0), 1L));
}

/// A power of two from `Least` to `Most`, with room for an expert that is somewhat in favour.
template <int Least, int Most>
int batch_rows(const sdk::Call& call) {
  return static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(rows_each(call) * 5 / 4, Least, Most)));
}

struct Sorted {
  Routes routes;
  TyTensor x;
};

Sorted sorted(Job& job, int batch_rows, Dtype dtype) {
  const sdk::Call& call = job.call;
  const std::int64_t slots = rows_of(call);
  const std::int64_t experts = call.operand(1).extent(0);
  if (slots > INT32_MAX) {
    throw sdk::Failure(TY_FAILED, "a call takes at most 2^31 - 1 ids");
  }
  const std::int64_t batches = std::clamp((slots / batch_rows) + experts, 1L, slots);
  const TyTensor x = as_matrix(job.temporary(call.operand(0), dtype));
  const TyTensor starts = job.temporary(sdk::View(x).without_last(), i64);
  const Routes routes{.batches = job.take<Batch>(batches),
                      .slots = job.take<std::int64_t>(slots),
                      .starts = sdk::View(starts).base<std::int64_t>(),
                      .queue = job.take<Queue>(1),
                      .batch_count = batches,
                      .batch_rows = batch_rows};
  auto* const counters = job.take<unsigned>(counters_to_sort(slots, experts));
  if (job.runs) {
    sort_slots(call, routes, counters);
    if (sdk::View(x).count() > 0) {
      gather_into(call, call.operand(0), starts, x);
    }
  }
  return {routes, x};
}

template <Multiply Kernel, int LeastRows, int MostRows>
void direct_experts(Job& job) {
  const sdk::Call& call = job.call;
  const sdk::View w = call.operand(1);
  const Dtype narrow = w.dtype() == f16 ? f16 : bf16;
  const auto [routes, x] =
      sorted(job, batch_rows<LeastRows, MostRows>(call), Kernel == multiply_dots ? f32 : narrow);
  if (job.runs && w.count() == 0) {
    fill_with(call, {TY_INTEGER, 0, 0}, call.result());
  } else if (job.runs) {
    Kernel(call, {x, w, {}, as_matrix(call.result()), routes});
  }
}

template <Multiply Kernel, int LeastRows, int MostRows>
void packing_experts(Job& job) {
  const sdk::Call& call = job.call;
  const sdk::View w = call.operand(1);
  const auto [routes, x] = sorted(job, batch_rows<LeastRows, MostRows>(call), bf16);
  const Slabs slabs(call, w.extent(0) * packed_bytes(w.dtype(), w.extent(1), w.extent(2)), 1);
  const TyTensor room = job.packed_temporary(slabs.largest());
  if (job.runs) {
    slabs.each(room, [&](sdk::View experts, sdk::View packed, std::int64_t first) {
      pack_into(call, as_matrix(experts), packed);
      Kernel(call, {x, packed, {}, as_matrix(call.result()), routes, first});
    });
  }
}

/// The address of w is known only at run time, so the rehearsal takes the way that needs more room.
template <Multiply Kernel, int LeastRows, int MostRows>
void aligned_experts(Job& job) {
  const sdk::View w = job.call.operand(1);
  if (!job.runs || reinterpret_cast<std::uintptr_t>(w.base()) % 16 != 0) {
    direct_experts<multiply_dots, dots_rows, dots_rows>(job);
  } else {
    direct_experts<Kernel, LeastRows, MostRows>(job);
  }
}

/// Any x may be held as bf16, but only an f16 one as f16.
bool fits_tensor_cores(const sdk::Call& call) {
  const sdk::View w = call.operand(1);
  return is_in_runs(w, 8) && (w.dtype() == bf16 || call.operand(0).dtype() == f16);
}

bool suits_dense(const sdk::Call& call) { return fits_tensor_cores(call) && rows_each(call) > 1; }

/// With a row for each expert, it pays only if its large tiles reach enough of the processors.
bool suits_boxes(const sdk::Call& call) {
  const sdk::View w = call.operand(1);
  const Properties& gpu = properties_of(call);
  if (!fits_tensor_cores(call) || w.count() == 0) {
    return false;
  }
  const std::optional<TyTensor> matrix = folded(w);
  const std::int64_t tiles = rows_of(call) * sdk::ceil_div(w.extent(1), boxes_outputs);
  return matrix && has_boxes(*matrix) &&
         std::max(matrix->shape[0], matrix->strides[0]) <= INT32_MAX / 2 &&
         (rows_each(call) > 1 || 3 * tiles >= gpu.processors);
}

/// Each expert must start at the same row of a panel. Packing them all for one call pays only if
/// most are in use.
bool suits_panels(const sdk::Call& call) {
  const sdk::View w = call.operand(1);
  if (w.count() == 0 || !has_panels(call)) {
    return false;
  }
  return w.is_packed()
             ? w.extent(0) == 1 || w.stride(0) % (panel_rows * w.extent(2)) == 0
             : rows_each(call) > groups_rows && w.extent(1) % panel_rows == 0 && folded(w);
}

bool suits_tiles(const sdk::Call& call) {
  return suits_panels(call) && has_tiles(call) && batch_rows<16, 32>(call) == 32;
}

template <Needs Hardware, bool (*Suits)(const sdk::Call&), void (*Work)(Job&)>
void add_row(sdk::Kernels& kernels, const char* variant, int priority, const sdk::Rule& w) {
  kernels.add(product_row<Hardware, Suits, Work>("moe_linear", variant, priority,
                                                 {floats(), w, sdk::any_integer}));
}

}  // namespace

void add_experts(sdk::Kernels& kernels) {
  const sdk::Rule panels = blocks(panel_packing, TY_WHOLE_ROWS);
  add_row<Needs::warp_groups, suits_tiles, direct_experts<multiply_tiles, tiles_rows, tiles_rows>>(
      kernels, "tiles", 3, panels);
  add_row<Needs::bf16, suits_panels, direct_experts<multiply_panels, 8, 16>>(kernels, "panels", 2,
                                                                             panels);
  add_row<Needs::warp_groups, suits_tiles, packing_experts<multiply_tiles, tiles_rows, tiles_rows>>(
      kernels, "pack+tiles", 3, blocks(no_packing));
  add_row<Needs::bf16, suits_panels, packing_experts<multiply_panels, 8, 16>>(
      kernels, "pack+panels", 2, blocks(no_packing));
  for (const char* packing : {panel_packing, no_packing}) {
    add_row<Needs::nothing, always, direct_experts<multiply_groups, groups_rows, groups_rows>>(
        kernels, "groups", 1, blocks(packing));
  }
  add_row<Needs::nothing, always, direct_experts<multiply_dots, dots_rows, dots_rows>>(
      kernels, "dots", 0, floats());
  add_row<Needs::bf16, suits_dense, aligned_experts<multiply_dense, 16, 64>>(kernels, "dense", 1,
                                                                             {bf16, f16});
  add_row<Needs::warp_groups, suits_boxes, aligned_experts<multiply_boxes, boxes_rows, boxes_rows>>(
      kernels, "boxes", 2, {bf16, f16});
}

}  // namespace tensoryard::cuda
