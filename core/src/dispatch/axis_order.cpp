#include "dispatch/axis_order.hpp"

namespace tensoryard::internal {
namespace {

bool is_broadcast(const TyTensor& view) {
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] == 0) {
      return true;
    }
  }
  return false;
}

/// Axes of extent 1 stay in their places.
Shape axis_order(const TyTensor& view) {
  Shape order;
  for (int axis = 0; axis < view.rank; ++axis) {
    order.push_back(axis);
    for (int later = axis, earlier = axis - 1; earlier >= 0 && view.shape[axis] > 1; --earlier) {
      if (view.shape[earlier] > 1 &&
          std::abs(view.strides[order[earlier]]) < std::abs(view.strides[axis])) {
        std::swap(order[earlier], order[std::exchange(later, earlier)]);
      }
    }
  }
  return order;
}

}  // namespace

std::optional<Shape> shared_axis_order(const Call& call) {
  std::optional<Shape> shared;
  for (int index = -1; index < call.operand_count(); ++index) {
    const Tensor* const tensor = index < 0 ? call.out : call.operands[index];
    if (tensor != nullptr && (is_quantized(tensor->dtype()) || tensor->is_packed())) {
      return std::nullopt;
    }
    if (tensor != nullptr && !is_broadcast(raw(*tensor))) {
      const Shape own = axis_order(raw(*tensor));
      if (std::ranges::is_sorted(own) || (shared && *shared != own)) {
        return std::nullopt;
      }
      shared = own;
    }
  }
  return shared;
}

}  // namespace tensoryard::internal
