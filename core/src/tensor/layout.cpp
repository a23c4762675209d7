#include "tensor/layout.hpp"

#include "runtime/errors.hpp"
#include "tensor/storage.hpp"

namespace tensoryard {

void Shape::refuse_another_axis() {
  internal::fail(ErrorCode::shape, "a tensor has at most {} axes", max_rank);
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

namespace internal {
namespace {

/// Leaves room to turn any count or offset into bytes, and to round that up.
constexpr std::int64_t most_elements = std::int64_t{1} << 58;

}  // namespace

std::int64_t checked_count(const Shape& shape) {
  std::int64_t count = 1;
  bool is_empty = false;
  for (const std::int64_t extent : shape) {
    is_empty |= extent == 0;
    if (extent < 0) {
      fail(ErrorCode::shape, "the shape {} has a negative extent", shape);
    }
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(extent, 1), &count) ||
        count > most_elements) {
      fail(ErrorCode::shape, "the shape {} is too large; the limit is 2^58 elements", shape);
    }
  }
  return is_empty ? 0 : count;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides = shape;
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

int checked_axis(std::string_view context, std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail(ErrorCode::shape, "{}: axis is {}; it must be in [{}, {})", context, axis, -rank, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
  Shape both = a.rank() >= b.rank() ? a : b;
  const Shape& shorter = a.rank() >= b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    std::int64_t& extent = both[both.rank() - shorter.rank() + axis];
    if (extent != 1 && shorter[axis] != 1 && extent != shorter[axis]) {
      return std::nullopt;
    }
    extent = extent == 1 ? shorter[axis] : extent;
  }
  return both;
}

std::uint32_t layout_of(const TyTensor& view) {
  const TyStorage& storage = *view.storage;
  const std::int64_t length = view.rank > 0 ? view.shape[view.rank - 1] : 1;
  std::int64_t count = 1;
  bool is_contiguous = true;
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    is_contiguous &= view.shape[axis] == 1 || view.strides[axis] == count;
    count *= view.shape[axis];
  }
  if (count == 0) {
    return TY_UNIT_STRIDE | TY_CONTIGUOUS;
  }
  if (is_contiguous && length == storage.columns &&
      count == storage.matrices * storage.rows * length) {
    const bool same_rows = (view.rank > 1 ? view.shape[view.rank - 2] : 1) == storage.rows;
    return TY_UNIT_STRIDE | TY_CONTIGUOUS | TY_WHOLE_ROWS | (same_rows ? TY_WHOLE_STORAGE : 0);
  }
  const auto rows_start_on = [&](std::int64_t multiple) {
    bool holds = view.offset % multiple == 0;
    for (int axis = 0; axis < view.rank - 1; ++axis) {
      holds &= view.shape[axis] == 1 || view.strides[axis] % multiple == 0;
    }
    return holds;
  };
  const int block = info(Dtype{storage.dtype}).block_length;
  if ((length != 1 && view.strides[view.rank - 1] != 1) ||
      (block != 1 && (length % block != 0 || !rows_start_on(block)))) {
    return TY_STRIDED;
  }
  return TY_UNIT_STRIDE | (is_contiguous ? TY_CONTIGUOUS : 0) |
         (length == storage.columns && rows_start_on(length) ? TY_WHOLE_ROWS : 0);
}

Reach reach_of(const Shape& shape, const Shape& strides, std::int64_t offset) {
  const auto fits = [](std::int64_t value) {
    return value >= -most_elements && value <= most_elements;
  };
  Reach reach{offset, offset};
  bool is_sane = fits(offset);
  for (int axis = 0; is_sane && axis < shape.rank(); ++axis) {
    std::int64_t span = 0;
    is_sane = fits(strides[axis]) &&
              !__builtin_mul_overflow(shape[axis] - 1, strides[axis], &span) && fits(span);
    (span < 0 ? reach.first : reach.end) += is_sane ? span : 0;
  }
  if (!is_sane || !fits(reach.end - reach.first)) {
    fail(ErrorCode::shape, "shape {} with strides {} reaches past 2^58 elements", shape, strides);
  }
  ++reach.end;
  return reach;
}

Reach reach_of(const Tensor& tensor) {
  return reach_of(tensor.shape(), tensor.strides(), tensor.offset());
}

Tensor compact(const Tensor& tensor) {
  Tensor result = tensor;
  TyTensor& view = Access::view(result);
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.strides[axis] == 0 && view.shape[axis] > 1) {
      view.shape[axis] = 1;
    }
  }
  return result;
}

Overlap overlap(const Tensor& a, const Tensor& b) {
  const Storage& root_a = root_of(a);
  const Storage& root_b = root_of(b);
  // The app may borrow the same memory twice, or a tensor's. Its handles count as addresses.
  const bool may_share =
      root_a.device == root_b.device && root_a.buffer != nullptr && root_b.buffer != nullptr &&
      (root_a.origin == Storage::Origin::borrowed || root_b.origin == Storage::Origin::borrowed);
  if ((&root_a != &root_b && !may_share) || a.count() == 0 || b.count() == 0) {
    return Overlap::none;
  }
  const auto address = [](const Tensor& tensor, std::int64_t element) {
    const Storage& storage = storage_of(tensor);
    return reinterpret_cast<std::uintptr_t>(storage.buffer) + storage.byte_offset +
           byte_size(tensor.dtype(), element);
  };
  const auto ends_before = [&](const Tensor& low, const Tensor& high) {
    const std::int64_t end = sdk::round_up(reach_of(low).end, info(low.dtype()).block_length);
    return address(low, end) <= address(high, reach_of(high).first);
  };
  if (ends_before(a, b) || ends_before(b, a)) {
    return Overlap::none;
  }
  bool is_same = a.dtype() == b.dtype() && a.shape() == b.shape() &&
                 address(a, a.offset()) == address(b, b.offset());
  for (int axis = 0; is_same && axis < a.rank(); ++axis) {
    is_same = raw(a).shape[axis] == 1 || raw(a).strides[axis] == raw(b).strides[axis];
  }
  return is_same ? Overlap::same_view : Overlap::other;
}

// Safe if each axis steps past all that the axes with smaller strides reach.
bool overlaps_itself(const Tensor& tensor) {
  const TyTensor& view = raw(tensor);
  for (int axis = 0; axis < view.rank; ++axis) {
    const std::int64_t stride = std::abs(view.strides[axis]);
    std::int64_t reached = 0;
    for (int inner = 0; inner < view.rank; ++inner) {
      const std::int64_t step = std::abs(view.strides[inner]);
      reached += inner != axis && step <= stride ? step * (view.shape[inner] - 1) : 0;
    }
    if (view.shape[axis] > 1 && stride <= reached) {
      return tensor.count() != 0;
    }
  }
  return false;
}

Cover::Cover(const Tensor& view) : shape_(view.shape()), strides_(view.strides()) {
  if (!cover_rows(view)) {
    const int block = info(view.dtype()).block_length;
    const Reach reach = reach_of(view);
    const std::int64_t first = reach.first / block * block;
    blocks_ = view.as_strided({sdk::round_up(reach.end, block) - first}, {1}, first);
    strides_ = view.strides();
    offset_ = view.offset() - first;
  }
}

/// Works if each axis either steps by whole rows or stays inside one.
bool Cover::cover_rows(const Tensor& view) {
  const std::int64_t columns = storage_of(view).columns;
  Shape rows;
  Shape row_strides;
  Shape within = shape_;
  for (int axis = 0; axis < shape_.rank(); ++axis) {
    if (shape_[axis] > 1 && strides_[axis] != 0 && strides_[axis] % columns == 0) {
      rows.push_back(std::exchange(within[axis], 1));
      row_strides.push_back(strides_[axis]);
    }
  }
  offset_ = view.offset() % columns;
  const Reach reach = reach_of(within, strides_, offset_);
  if (reach.first < 0 || reach.end > columns || rows.rank() == Shape::max_rank) {
    return false;
  }
  rows.push_back(columns);
  row_strides.push_back(1);
  blocks_ = view.as_strided(rows, row_strides, view.offset() - offset_);
  const Shape copied = row_major_strides(rows);
  for (int axis = 0, row_axis = 0; axis < shape_.rank(); ++axis) {
    strides_[axis] = within[axis] != shape_[axis] ? copied[row_axis++] : strides_[axis];
  }
  return true;
}

}  // namespace internal
}  // namespace tensoryard
