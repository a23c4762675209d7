// linear on weights in a block format: which kernel takes which call.
#include "kernels/products.hpp"

namespace tensoryard::cuda {
namespace {

// Up to these many rows of x, each kernel is faster than the next way. The larger limits hold
// where the GPU lacks that way.
constexpr std::int64_t most_rows_for_groups = 2;
constexpr std::int64_t most_rows_for_groups_alone = 16;
constexpr std::int64_t most_rows_for_panels = 16;
constexpr std::int64_t most_rows_for_panels_alone = 64;
constexpr std::int64_t most_rows_for_tiles = 1024;
constexpr std::int64_t most_rows_for_packing = 384;

/// Whole tiles of the products', which also keep each slab's columns of the result aligned.
constexpr std::int64_t slab_grain = 128;

void decoded_linear(Job& job) {
  if (settles_empty(job)) {
    return;
  }
  const Dtype dtype = properties_of(job.call).has_bf16() ? bf16 : f32;
  const Slabs slabs(job.call, byte_size(dtype, job.call.operand(1).count()), slab_grain);
  const TyTensor x = readable_x(job, dtype);
  const TyTensor room = job.temporary(slabs.largest(), dtype);
  const Multiplier product(job, dtype, as_matrix(job.call.result()), job.call.operand(2));
  if (job.runs) {
    slabs.each(room, [&](sdk::View rows, sdk::View decoded, std::int64_t first) {
      decode_into(job.call, rows, decoded);
      product.multiply(x, decoded.with_last(0), first);
    });
  }
  product.finish();
}

/// x as `Factors` wants it. Its alignment is known only at run time, so there is always room for
/// a copy.
TyTensor ready_x(Job& job) {
  const sdk::View x = job.call.operand(0);
  const TyTensor room = job.temporary(x, bf16);
  const auto is_ready = [](sdk::View matrix) {
    const auto address = reinterpret_cast<std::uintptr_t>(matrix.at(matrix.offset()));
    return matrix.dtype() == bf16 && matrix.stride(1) == 1 && matrix.stride(0) % 8 == 0 &&
           (matrix.stride(0) >= matrix.extent(1) || matrix.extent(0) == 1) &&
           matrix.stride(0) <= longest_panel && address % 16 == 0;
  };
  if (const std::optional<TyTensor> given = folded(x); job.runs && given && is_ready(*given)) {
    return *given;
  }
  job.cast(x, room);
  return as_matrix(room);
}

template <Multiply Kernel>
void direct_linear(Job& job) {
  if (!settles_empty(job)) {
    const sdk::Call& call = job.call;
    if (const TyTensor x = ready_x(job); job.runs) {
      Kernel(call, {x, call.operand(1), call.operand(2), as_matrix(call.result())});
    }
  }
}

/// Packing w for one call moves fewer bytes than decoding it would.
template <Multiply Kernel>
void packing_linear(Job& job) {
  if (settles_empty(job)) {
    return;
  }
  const sdk::View w = job.call.operand(1);
  const sdk::View bias = job.call.operand(2);
  const Slabs slabs(job.call, packed_bytes(w.dtype(), w.extent(0), w.extent(1)), slab_grain);
  const TyTensor x = ready_x(job);
  const TyTensor room = job.packed_temporary(slabs.largest());
  const TyTensor result = as_matrix(job.call.result());
  if (job.runs) {
    slabs.each(room, [&](sdk::View rows, sdk::View packed, std::int64_t first) {
      const TyTensor biases = bias ? bias.narrowed(0, first, rows.extent(0)) : TyTensor{};
      pack_into(job.call, rows, packed);
      Kernel(job.call, {x, packed, bias ? sdk::View(biases) : bias,
                        sdk::View(result).narrowed(1, first, rows.extent(0))});
    });
  }
}

bool suits_groups(const sdk::Call& call) {
  const bool can_pack = properties_of(call).has_bf16() && !call.operand(1).is_packed();
  return rows_of(call) <= (can_pack ? most_rows_for_groups : most_rows_for_groups_alone);
}

bool suits_panels(const sdk::Call& call) {
  return has_panels(call) && rows_of(call) <= most_rows_for_panels_alone;
}

bool suits_tiles(const sdk::Call& call) {
  return has_tiles(call) && rows_of(call) > most_rows_for_panels &&
         rows_of(call) <=
             (call.operand(1).is_packed() ? most_rows_for_tiles : most_rows_for_packing);
}

}  // namespace

void add_block_products(sdk::Kernels& kernels) {
  const std::vector panels{floats(), blocks(panel_packing, TY_WHOLE_ROWS), floats()};
  const std::vector packed{floats(), blocks(panel_packing), floats()};
  const std::vector plain{floats(), blocks(no_packing), floats()};
  const char* const op = "linear";
  kernels.add(product_row<Needs::warp_groups, suits_tiles, direct_linear<multiply_tiles>>(
      op, "tiles", 6, panels));
  kernels.add(product_row<Needs::bf16, suits_panels, direct_linear<multiply_panels>>(op, "panels",
                                                                                     5, panels));
  kernels.add(product_row<Needs::warp_groups, suits_tiles, packing_linear<multiply_tiles>>(
      op, "pack+tiles", 3, plain));
  kernels.add(product_row<Needs::bf16, suits_panels, packing_linear<multiply_panels>>(
      op, "pack+panels", 2, plain));
  for (const auto& operands : {packed, plain}) {
    kernels.add(product_row<Needs::nothing, suits_groups, direct_linear<multiply_groups>>(
        op, "groups", 4, operands));
    kernels.add(
        product_row<Needs::nothing, always, decoded_linear>(op, "decode+cublaslt", 1, operands));
  }
}

}  // namespace tensoryard::cuda
