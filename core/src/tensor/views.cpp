// A tensor's properties and views.
#include <numeric>
#include <tensoryard/ops.hpp>
#include <tensoryard/sdk/view.hpp>

#include "runtime/device_state.hpp"
#include "runtime/errors.hpp"
#include "tensor/layout.hpp"

namespace tensoryard {

using namespace internal;

namespace {

/// For views that are known to stay inside the storage.
Tensor restrided(Tensor tensor, const Shape& shape, const Shape& strides, std::int64_t offset) {
  TyTensor& view = Access::view(tensor);
  view.rank = shape.rank();
  view.offset = offset;
  std::ranges::copy(shape, view.shape);
  std::ranges::copy(strides, view.strides);
  return tensor;
}

/// The strides that give a view's elements a new shape, if any do. Each run of old axes that follow
/// each other in memory must be split among whole new axes.
std::optional<Shape> strides_for(const TyTensor& view, const Shape& shape) {
  Shape strides = shape;
  int old_axis = view.rank - 1;
  std::int64_t left = 1;  // of the run, for the new axes to come
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    for (; left % shape[axis] != 0; --old_axis) {
      if (left == 1) {
        stride = view.strides[old_axis];
      } else if (view.shape[old_axis] != 1 && view.strides[old_axis] != stride * left) {
        return std::nullopt;
      }
      left *= view.shape[old_axis];
    }
    strides[axis] = stride;
    left /= shape[axis];
    stride *= shape[axis];
  }
  return strides;
}

}  // namespace

void Tensor::refuse_no_tensor() {
  fail(ErrorCode::argument, "this Tensor is unset, or was moved from");
}

std::string to_string(const Tensor& tensor) {
  return tensor ? fmt::format("{}{}", tensor.dtype(), tensor.shape()) : "no tensor";
}

std::int64_t Tensor::extent(int axis) const {
  return view_.shape[checked_axis("extent", axis, rank())];
}
std::int64_t Tensor::count() const { return sdk::View(view()).count(); }
Device Tensor::device() const {
  return Access::device(static_cast<const Storage*>(view().storage)->device);
}
bool Tensor::is_on_host() const {
  return static_cast<const Storage*>(view().storage)->device->is_host();
}
bool Tensor::is_contiguous() const { return (layout_of(view()) & TY_CONTIGUOUS) != 0; }
bool Tensor::is_read_only() const { return static_cast<const Storage*>(view().storage)->read_only; }

const void* Tensor::data() const {
  if (!is_on_host() || is_packed() || offset() % info(dtype()).block_length != 0) {
    fail(ErrorCode::argument,
         "data: {} has no address: it is packed, off the host, or starts inside a block", *this);
  }
  require_memory(*this);
  return count() == 0 ? nullptr : sdk::View(view_).at(offset());
}

void* Tensor::mutable_data() const {
  if (is_read_only()) {
    fail(ErrorCode::argument, "mutable_data: {} is read-only; copy it first", *this);
  }
  return const_cast<void*>(data());
}

Tensor Tensor::slice(int axis, Slice range) const {
  axis = checked_axis("slice", axis, rank());
  if (range.step == 0) {
    fail(ErrorCode::argument, "slice: the step is 0");
  }
  const std::int64_t extent = view_.shape[axis];
  const std::int64_t step = std::clamp(range.step, -extent - 1, extent + 1);
  const std::int64_t before = step < 0 ? -1 : 0;
  const auto position = [&](std::optional<std::int64_t> given, bool is_last) {
    const std::int64_t index = given.value_or(is_last ? INT64_MAX : INT64_MIN);
    return std::clamp(index < 0 ? index + extent : index, before, extent + before);
  };
  const std::int64_t start = position(range.start, step < 0);
  const std::int64_t distance = position(range.stop, step > 0) - start;
  const std::int64_t length =
      std::max<std::int64_t>(0, (distance + step + (step < 0 ? 1 : -1)) / step);
  Tensor part = *this;
  part.view_.shape[axis] = length;
  part.view_.offset += length > 0 ? start * view_.strides[axis] : 0;
  part.view_.strides[axis] *= length > 1 ? step : 1;
  return part;
}

Tensor Tensor::select(int axis, std::int64_t index) const {
  axis = checked_axis("select", axis, rank());
  const std::int64_t extent = view_.shape[axis];
  if (index < -extent || index >= extent) {
    fail(ErrorCode::shape, "select: index {} is outside axis {} of {}", index, axis, *this);
  }
  index += index < 0 ? extent : 0;
  return slice(axis, {index, index + 1}).squeeze(axis);
}

Tensor Tensor::transpose(int first, int second) const {
  Shape order = shape();
  std::ranges::iota(order, 0);
  std::swap(order[checked_axis("transpose", first, rank())],
            order[checked_axis("transpose", second, rank())]);
  return permute(order);
}

Tensor Tensor::permute(const Shape& order) const {
  Shape shape;
  Shape strides;
  unsigned seen = 0;
  for (const std::int64_t given : order) {
    const int axis = checked_axis("permute", given, rank());
    seen |= 1U << axis;
    shape.push_back(view_.shape[axis]);
    strides.push_back(view_.strides[axis]);
  }
  if (order.rank() != rank() || seen != (1U << rank()) - 1) {
    fail(ErrorCode::shape, "permute: {} must name each axis of {} once", order, *this);
  }
  return restrided(*this, shape, strides, offset());
}

Tensor Tensor::broadcast_to(const Shape& target) const {
  checked_count(target);
  if (broadcast(shape(), target) != target) {
    fail(ErrorCode::shape, "{} does not broadcast to {}", *this, target);
  }
  Shape strides = target;
  for (int axis = 0; axis < target.rank(); ++axis) {
    const int own = axis - (target.rank() - rank());
    strides[axis] = own >= 0 && view_.shape[own] == target[axis] ? view_.strides[own] : 0;
  }
  return restrided(*this, target, strides, offset());
}

Tensor Tensor::unsqueeze(int axis) const {
  axis = checked_axis("unsqueeze", axis, rank() + 1);
  Shape new_shape = shape();
  Shape new_strides = strides();
  new_shape.insert(axis, 1);
  new_strides.insert(axis, 1);
  return restrided(*this, new_shape, new_strides, offset());
}

Tensor Tensor::squeeze(int axis) const {
  axis = checked_axis("squeeze", axis, rank());
  if (view_.shape[axis] != 1) {
    fail(ErrorCode::shape, "squeeze: axis {} of {} must have extent 1", axis, *this);
  }
  Shape new_shape = shape();
  Shape new_strides = strides();
  new_shape.erase(axis);
  new_strides.erase(axis);
  return restrided(*this, new_shape, new_strides, offset());
}

Tensor Tensor::as_strided(const Shape& shape, const Shape& strides, std::int64_t offset) const {
  const TyStorage& storage = *view().storage;
  const std::int64_t elements = storage.matrices * storage.rows * storage.columns;
  if (shape.rank() == strides.rank()) {
    if (checked_count(shape) == 0) {
      return restrided(*this, shape, row_major_strides(shape), 0);
    }
    if (const Reach reach = reach_of(shape, strides, offset);
        reach.first >= 0 && reach.end <= elements) {
      return restrided(*this, shape, strides, offset);
    }
  }
  fail(ErrorCode::shape,
       "as_strided: shape {}, strides {} and offset {} do not fit a storage of {} elements", shape,
       strides, offset, elements);
}

Tensor Tensor::bytes() const {
  if (rank() == 0) {
    return unsqueeze(0).bytes();
  }
  if (is_packed() || (layout_of(view_) & TY_UNIT_STRIDE) == 0) {
    fail(ErrorCode::shape,
         "bytes: {} must be unpacked, with whole blocks along a last axis of stride 1", *this);
  }
  Shape new_shape = shape();
  Shape new_strides = strides();
  for (std::int64_t& stride : new_strides) {
    stride = byte_size(dtype(), stride);
  }
  new_shape[rank() - 1] = byte_size(dtype(), extent(-1));
  new_strides[rank() - 1] = 1;
  const TyStorage& storage = *view_.storage;
  return alias(*this, {storage.matrices, storage.rows, byte_size(dtype(), storage.columns)}, u8)
      .as_strided(new_shape, new_strides, byte_size(dtype(), offset()));
}

Tensor Tensor::reshape(const Shape& shape) const {
  Shape target = shape;
  if (std::int64_t* const free = std::ranges::find(target, -1); free != target.end()) {
    *free = 1;
    *free = count() / std::max<std::int64_t>(1, checked_count(target));
  }
  if (checked_count(target) != count()) {
    fail(ErrorCode::shape, "reshape: {} has {} elements, which do not make {}", *this, count(),
         shape);
  }
  if (count() == 0) {
    return as_strided(target, target, 0);
  }
  const std::optional<Shape> strides = strides_for(view_, target);
  return strides ? restrided(*this, target, *strides, offset()) : copy(*this).reshape(target);
}

Tensor Tensor::contiguous() const { return is_contiguous() ? *this : copy(*this); }

}  // namespace tensoryard
