// Making and freeing storage.
#include "tensor/storage.hpp"

#include <tensoryard/ops.hpp>

#include "dispatch/guards.hpp"
#include "graph/recording.hpp"
#include "runtime/runtime_state.hpp"
#include "tensor/layout.hpp"

namespace tensoryard {
namespace internal {
namespace {

/// Gives the storage's one reference to a tensor that views all of it.
Tensor adopt(Storage& storage, const Shape& shape, Dtype dtype, const DevicePointer& device) {
  Tensor tensor;
  TyTensor& view = Access::view(tensor);
  view.size = sizeof view;
  view.storage = &storage;
  view.offset = 0;
  view.rank = shape.rank();
  storage.matrices = storage.rows = storage.columns = 1;
  for (std::int64_t axis = view.rank - 1, stride = 1; axis >= 0; --axis) {
    const std::int64_t extent = view.shape[axis] = shape[static_cast<int>(axis)];
    view.strides[axis] = stride;
    stride *= std::max<std::int64_t>(extent, 1);
    (axis == view.rank - 1 ? storage.columns
                           : (axis == view.rank - 2 ? storage.rows : storage.matrices)) *= extent;
  }
  storage.size = sizeof(TyStorage);
  storage.dtype = static_cast<TyDtype>(dtype);
  storage.by_value = 0;
  storage.packing = nullptr;
  storage.packing_id = 0;
  storage.read_only = false;
  storage.references.store(1, std::memory_order_relaxed);
  storage.device = storage.origin == Storage::Origin::pool
                       ? DevicePointer(DevicePointer(), device.get())
                       : owning(device);
  return tensor;
}

ForeignStorage& foreign(Storage::Origin origin, void* buffer, std::int64_t byte_offset,
                        std::int64_t bytes) {
  auto& storage = *minding_heap([] { return new ForeignStorage; });  // freed by Tensor::release
  storage.origin = origin;
  storage.buffer = buffer;
  storage.byte_offset = byte_offset;
  storage.bytes = bytes;
  return storage;
}

}  // namespace

DevicePointer owning(const DevicePointer& device) {
  return {device->runtime.shared_from_this(), device.get()};
}

void refuse_no_memory(const Tensor& tensor) {
  fail(ErrorCode::argument,
       "{} has no values: it was made in a capture that has not ended, or that failed", tensor);
}

std::int64_t checked_bytes(const Shape& shape, Dtype dtype) {
  if (!is_known(dtype)) {
    fail(ErrorCode::dtype, "{} is not the code of a dtype", static_cast<TyDtype>(dtype));
  }
  const std::int64_t count = checked_count(shape);
  if (is_quantized(dtype)) {
    const std::int64_t length = shape.rank() > 0 ? shape[shape.rank() - 1] : 1;
    if (length % info(dtype).block_length != 0) {
      fail(ErrorCode::shape, "{}{} has rows of {}, which is no multiple of the block size, {}",
           dtype, shape, length, info(dtype).block_length);
    }
  }
  return byte_size(dtype, count);
}

Tensor allocate(const Shape& shape, Dtype dtype, const DevicePointer& device, bool imagined) {
  return allocate_packed(shape, dtype, device, checked_bytes(shape, dtype), imagined);
}

Tensor allocate_packed(const Shape& shape, Dtype dtype, const DevicePointer& device,
                       std::int64_t bytes, bool imagined) try {
  Recording* const recording = imagined || bytes == 0 ? nullptr : context().recording;
  if (context().guards != nullptr && !imagined && bytes > 0 && recording == nullptr) [[unlikely]] {
    return context().guards->allocate(shape, dtype, device, bytes);
  }
  Storage& storage = imagined || bytes == 0 || recording != nullptr
                         ? foreign(Storage::Origin::imagined, nullptr, 0, bytes)
                         : device->pool.allocate(bytes, device);
  Tensor tensor = adopt(storage, shape, dtype, device);
  if (recording != nullptr) [[unlikely]] {
    recording->add_unplaced(tensor);
  } else if (device->scheduler.has_streams() && allocation_log != nullptr) [[unlikely]] {
    allocation_log->push_back(tensor);
  }
  return tensor;
} catch (const std::bad_alloc&) {
  refuse_no_heap();
}

Tensor alias(const Tensor& tensor, const Shape& shape, Dtype dtype) {
  const Storage& source = storage_of(tensor);
  ForeignStorage& storage =
      foreign(Storage::Origin::alias, source.buffer, source.byte_offset, source.bytes);
  storage.aliased = tensor;
  Tensor result = adopt(storage, shape, dtype, source.device);
  storage.read_only = source.read_only;
  if (context().recording != nullptr && !context().is_rehearsal && source.buffer == nullptr) {
    minding_heap([&] { context().recording->add_alias(result); });
  }
  return result;
}

Tensor borrow(void* buffer, const Shape& shape, Dtype dtype, const DevicePointer& device,
              BorrowOptions& options) {
  const std::int64_t bytes = checked_bytes(shape, dtype);
  const bool is_empty = bytes == 0;
  const Shape row_major = row_major_strides(shape);
  const Shape& strides = options.strides ? *options.strides : row_major;
  if (strides.rank() != shape.rank()) {
    fail(ErrorCode::shape,
         "borrow: the shape is {} but the strides are {}; their lengths must match", shape,
         strides);
  }
  const bool is_whole = is_empty || strides == row_major;
  if (is_quantized(dtype) && !is_whole) {
    fail(ErrorCode::shape, "borrow: {} needs row-major strides; borrow the whole and take a view",
         dtype);
  }
  const std::uintptr_t address =
      (device->is_host() ? reinterpret_cast<std::uintptr_t>(buffer) : 0) + options.byte_offset;
  if (!is_empty && (buffer == nullptr || (address & (alignment_of(dtype) - 1)) != 0)) {
    fail(ErrorCode::argument, "borrow: {} data must be neither null nor off a multiple of {} bytes",
         dtype, alignment_of(dtype));
  }
  const auto over = [&](const Shape& base, std::int64_t first_byte, std::int64_t length) {
    ForeignStorage& storage =
        foreign(Storage::Origin::borrowed, buffer, options.byte_offset + first_byte, length);
    Tensor tensor = adopt(storage, base, dtype, device);
    storage.read_only = options.read_only;
    storage.release.swap(options.release);
    return tensor;
  };
  if (is_whole) {
    return over(shape, 0, bytes);
  }
  const auto [first, end] = reach_of(shape, strides, 0);
  return over({end - first}, byte_size(dtype, first), byte_size(dtype, end - first))
      .as_strided(shape, strides, -first);
}

Tensor whole_storage(const Tensor& tensor) {
  const Storage& storage = storage_of(tensor);
  const Shape shape{storage.matrices, storage.rows, storage.columns};
  return tensor.as_strided(shape, row_major_strides(shape), 0);
}

}  // namespace internal

using namespace internal;

void Tensor::retain() const noexcept {
  storage_of(*this).references.fetch_add(1, std::memory_order_relaxed);
}

void Tensor::release() const noexcept {
  Storage& storage = storage_of(*this);
  if (storage.references.load(std::memory_order_acquire) != 1 &&
      storage.references.fetch_sub(1, std::memory_order_acq_rel) != 1) {
    return;
  }
  if (storage.origin == Storage::Origin::pool) {
    storage.device->pool.release(storage);
    return;
  }
  const DevicePointer device = std::move(storage.device);  // may be all that keeps the runtime
  std::unique_ptr<ForeignStorage> owned(static_cast<ForeignStorage*>(&storage));
  if (owned->release && !owned->uses.empty()) {
    device->scheduler.after(std::move(owned));
  }
}

Tensor empty(const Shape& shape, Dtype dtype, const Device& device) {
  return allocate(shape, dtype, Access::state(device), false);
}

Tensor zeros(const Shape& shape, Dtype dtype, const Device& device) {
  Tensor tensor = empty(shape, dtype, device);
  fill(0, {.out = is_quantized(dtype) ? tensor.bytes() : tensor});
  return tensor;
}

Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, Dtype dtype,
                  const Device& device) {
  if (const std::int64_t needed = checked_bytes(shape, dtype); needed != std::ssize(bytes)) {
    fail(ErrorCode::shape, "{}{} takes {} bytes, but {} were given", dtype, shape, needed,
         bytes.size());
  }
  const ContextScope at_once({});  // in a capture, it is a constant
  Tensor tensor = empty(shape, dtype, device);
  if (device.is_host()) {
    std::ranges::copy(bytes, static_cast<std::byte*>(tensor.mutable_data()));
  } else if (!bytes.empty()) {
    minding_heap([&] { Access::state(device)->upload(tensor, 0, bytes); });
  }
  return tensor;
}

Tensor borrow(void* buffer, const Shape& shape, Dtype dtype, const Device& device,
              BorrowOptions options) {
  return internal::borrow(buffer, shape, dtype, Access::state(device), options);
}

}  // namespace tensoryard
