#include "dispatch/adapt.hpp"

#include "dispatch/kernel_table.hpp"
#include "dispatch/planner.hpp"
#include "dispatch/steps.hpp"
#include "tensor/layout.hpp"
#include "tensor/packing.hpp"
#include "tensor/transfer.hpp"

namespace tensoryard::internal {
namespace {

std::int64_t size_as(const Tensor& tensor, Dtype dtype) {
  return byte_size(dtype, compact(tensor).count());
}

/// Converts each distinct element once, however often the view repeats it.
Tensor converted(const Tensor& tensor, Dtype dtype) {
  return cast(compact(tensor), {.dtype = dtype}).broadcast_to(tensor.shape());
}

Tensor in_dtype(const Call& call, int index, Tensor tensor, Dtype target) {
  const Dtype read = read_as(call, index);
  if (call.is_scalar(index)) {
    const StepScope step(Step::cast, call, index);
    return fill(scalar_of(tensor),
                {.shape = Shape{}, .dtype = target, .device = Access::device(*call.device)})
        .broadcast_to(tensor.shape());
  }
  if (is_quantized(tensor.dtype())) {
    const Dtype decoded = is_float(read) ? read : f32;
    const StepScope step(Step::dequantize, call, index, size_as(tensor, decoded));
    tensor = converted(tensor, decoded);
  }
  if (!widens(tensor.dtype(), read)) {
    const StepScope step(Step::cast, call, index);
    tensor = converted(tensor, read);
  }
  if (tensor.dtype() != target) {
    const StepScope step(Step::cast, call, index);
    tensor = converted(tensor, target);
  }
  return tensor;
}

}  // namespace

Tensor Call::value(int index) const {
  const Tensor& tensor = (*this)[index];
  return tensor && is_quantized(tensor.dtype()) ? in_dtype(*this, index, tensor, quantized_as)
                                                : tensor;
}

Tensor plain_operand(const Call& call, int index) {
  if (!call[index].is_packed()) {
    return call[index];
  }
  const StepScope step(Step::unpack, call, index);
  return unpacked(call[index]);
}

Tensor on_device(const Call& call, int index) {
  if (call.is_scalar(index) || device_of(call[index]) == *call.device) {
    return call[index];
  }
  const Tensor plain = plain_operand(call, index);
  const StepScope step(Step::transfer, call, index, size_as(plain, plain.dtype()));
  return moved(plain, *call.device);
}

Tensor adapt_operand(const Call& call, const Plan& plan, int index) {
  const Rule& rule = *plan.kernel->rule(index);
  const std::optional<Dtype> target = plan.targets[index];
  if (call.is_scalar(index) && !target) {
    return call[index];
  }
  Tensor tensor = on_device(call, index);
  if (tensor.is_packed() && rule.packing == 0 && !(target && is_quantized(tensor.dtype()))) {
    tensor = plain_operand(call, index);
  }
  if (target) {
    tensor = in_dtype(call, index, tensor, *target);
  }
  if (!rule.allows(layout_of(raw(tensor))) && !is_quantized(tensor.dtype()) &&
      tensor.count() != 0) {
    const StepScope step(Step::contiguous, call, index);
    tensor = copy(tensor);
  }
  return tensor;
}

Tensor deliver(const Call& call, const Tensor& made) {
  const bool is_elsewhere = call.out != nullptr && device_of(*call.out) != *call.device;
  const Tensor& target = call.out != nullptr && !is_elsewhere ? *call.out : Call::absent;
  Tensor result = made;
  if (made.dtype() != call.dtype) {
    const StepScope step(Step::cast, call, the_result);
    result = cast(made, {.dtype = call.dtype, .out = target});
  } else if (target) {
    const StepScope step(Step::contiguous, call, the_result);
    const bool as_bytes = is_quantized(made.dtype());
    copy(as_bytes ? made.bytes() : made, {.out = as_bytes ? target.bytes() : target});
  }
  if (is_elsewhere) {
    const StepScope step(Step::transfer, call, the_result, size_as(result, result.dtype()));
    copy_across(result, *call.out);
  }
  return call.out != nullptr ? *call.out : result;
}

}  // namespace tensoryard::internal
