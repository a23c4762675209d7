#include "tensor/packing.hpp"

#include "dispatch/context.hpp"
#include "dispatch/launch.hpp"
#include "runtime/runtime_state.hpp"
#include "tensor/layout.hpp"
#include "tensor/mapped_pages.hpp"

namespace tensoryard {
namespace internal {
namespace {

void convert_layout(const Packing& packing, TyRun run, const Tensor& source, const Tensor& target) {
  const Tensor* const operand = &source;
  Launch launch(device_of(source), std::span(&operand, 1), target, packing.user_data);
  launch.run(run, {run == packing.pack ? "pack" : "unpack", packing.name});
}

/// The packing named by the best `linear` row for these weights; 0 if none.
std::uint8_t packing_for(const Tensor& weights) {
  const DeviceState& device = *device_of(weights);
  const Dtype dtype = weights.dtype();
  for (const Kernel* kernel :
       device.runtime.kernels.ranked(*op_named("linear"), device, std::span(&dtype, 1))) {
    if (kernel->operands.size() > 1 && kernel->operands[1].accepts(dtype)) {
      return kernel->operands[1].packing;
    }
  }
  return 0;
}

/// A storage that holds just this view, in its shape. Nothing if that would cut through a block.
Tensor as_whole_storage(const Tensor& view) {
  const std::uint32_t layout = layout_of(raw(view));
  if ((layout & TY_WHOLE_STORAGE) != 0) {
    return view;
  }
  if (!is_quantized(view.dtype())) {
    return copy(view);
  }
  return (layout & TY_UNIT_STRIDE) != 0 ? alias(copy(view.bytes()), view.shape(), view.dtype())
                                        : Tensor();
}

}  // namespace

Tensor unpacked(const Tensor& tensor) {
  if (!tensor.is_packed()) {
    return tensor;
  }
  const Tensor whole = whole_storage(tensor);
  const bool is_rehearsal = context().is_rehearsal;
  const Tensor plain = allocate(whole.shape(), whole.dtype(), device_of(whole), is_rehearsal);
  if (!is_rehearsal) {
    const Packing& packing =
        device_of(whole)->runtime.kernels.packing(storage_of(whole).packing_id);
    convert_layout(packing, packing.unpack, whole, plain);
  }
  return plain.as_strided(tensor.shape(), tensor.strides(), tensor.offset());
}

}  // namespace internal

using namespace internal;

Tensor pack(const Tensor& weights) try {
  if (weights.rank() < 2) {
    fail(ErrorCode::shape, "pack: the weights are {}; they must be [..., rows, columns]", weights);
  }
  const std::uint8_t id = packing_for(weights);
  if (id == 0 || weights.count() == 0 ||
      (id == storage_of(weights).packing_id && (layout_of(raw(weights)) & TY_WHOLE_STORAGE) != 0)) {
    return weights;
  }
  const Packing& packing = device_of(weights)->runtime.kernels.packing(id);
  const Tensor plain = as_whole_storage(unpacked(weights));
  const std::int64_t bytes = plain ? packing.bytes(packing.user_data, raw(plain).storage) : 0;
  if (bytes <= 0) {
    return weights;
  }
  Tensor packed = allocate_packed(plain.shape(), plain.dtype(), device_of(plain), bytes, false);
  Storage& storage = storage_of(packed);
  storage.packing = packing.name.c_str();
  storage.packing_id = id;
  storage.read_only = true;
  convert_layout(packing, packing.pack, plain, packed);
  if (weights.is_contiguous()) {
    evict_mapped_pages(weights);
  }
  return packed;
} catch (const std::bad_alloc&) {
  refuse_no_heap();
}

}  // namespace tensoryard
