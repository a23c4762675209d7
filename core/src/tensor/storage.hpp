// The memory behind tensors, and the core's way into the public handles.
#pragma once

#include <numeric>
#include <tensoryard/runtime.hpp>
#include <utility>

#include "runtime/streams.hpp"

namespace tensoryard::internal {

class MappedPages;

using DevicePointer = std::shared_ptr<DeviceState>;

/// A pointer that keeps the device's runtime alive, from one that may not.
DevicePointer owning(const DevicePointer& device);

struct Storage : TyStorage {
  enum class Origin : std::uint8_t {
    pool,
    borrowed,  ///< the app's memory
    mapped,    ///< part of a file
    alias,     ///< another storage's bytes
    imagined,  ///< no memory: empty, or made in a rehearsal or in a capture that has not ended
  };

  std::atomic<std::int32_t> references = 1;
  Origin origin = Origin::pool;
  bool read_only = false;
  std::uint8_t packing_id = 0;  ///< 0 if not packed
  /// In pooled storage it does not own: the pool keeps the runtime alive, and saves each tensor two
  /// atomic operations.
  DevicePointer device;
  /// Pooled memory keeps these when it is reused, so its next writer waits for its last reader.
  Uses uses;
};

/// A storage whose memory is not the pool's.
struct ForeignStorage final : Storage, Cleanup {
  ForeignStorage() : Cleanup(uses) {}
  ~ForeignStorage() override { release ? release() : void(); }

  std::function<void()> release;
  Tensor aliased;
  MappedPages* pages = nullptr;  ///< the file's, if it is part of one
};

struct Access {
  static const TyTensor& view(const Tensor& tensor) { return tensor.view_; }
  static TyTensor& view(Tensor& tensor) { return tensor.view_; }
  static void read(const Tensor& tensor, Dtype dtype, void* values) { tensor.read(dtype, values); }
  static const DevicePointer& state(const Device& device) { return device.state_; }
  static RuntimeState& state(const Runtime& runtime) { return *runtime.state_; }
  static Device device(const DevicePointer& state) { return Device(owning(state)); }
  static Stream stream(std::shared_ptr<StreamLease> lease) { return Stream(std::move(lease)); }
  static const std::shared_ptr<StreamLease>& lease(const StreamScope& scope) {
    return scope.stream_.lease_;
  }
  static const StreamScope* outer(const StreamScope& scope) { return scope.outer_; }
};

inline const TyTensor& raw(const Tensor& tensor) { return Access::view(tensor); }

inline std::span<const std::int64_t> extents_of(const Tensor& tensor) {
  return {raw(tensor).shape, raw(tensor).shape + raw(tensor).rank};
}

/// The predicate keeps a few comparisons from becoming a call to memcmp.
inline bool has_shape(const Tensor& tensor, std::span<const std::int64_t> extents) {
  return std::ranges::equal(extents_of(tensor), extents,
                            [](std::int64_t a, std::int64_t b) { return a == b; });
}

inline Storage& storage_of(const Tensor& tensor) {
  return *static_cast<Storage*>(const_cast<TyStorage*>(raw(tensor).storage));
}

/// The storage that owns a tensor's memory and records its uses.
inline Storage& root_of(const Tensor& tensor) {
  Storage& storage = storage_of(tensor);
  return storage.origin == Storage::Origin::alias
             ? root_of(static_cast<ForeignStorage&>(storage).aliased)
             : storage;
}

inline const DevicePointer& device_of(const Tensor& tensor) { return storage_of(tensor).device; }

[[noreturn]] void refuse_no_memory(const Tensor& tensor);

/// Refuses a tensor from a capture that has not ended, or that failed.
inline void require_memory(const Tensor& tensor) {
  if (storage_of(tensor).buffer == nullptr && storage_of(tensor).bytes > 0) [[unlikely]] {
    refuse_no_memory(tensor);
  }
}

/// The size of a contiguous tensor. Refuses a shape that the dtype cannot have.
std::int64_t checked_bytes(const Shape& shape, Dtype dtype);

/// If set, it gets all that this thread allocates on devices with streams.
inline thread_local constinit std::vector<Tensor>* allocation_log = nullptr;

/// A fresh contiguous tensor. It has no memory if `imagined`, nor until a capture ends.
Tensor allocate(const Shape& shape, Dtype dtype, const DevicePointer& device, bool imagined);

/// The same, with `bytes` bytes in place of what its elements would take.
Tensor allocate_packed(const Shape& shape, Dtype dtype, const DevicePointer& device,
                       std::int64_t bytes, bool imagined);

/// As the public one. It takes `options.release` only if it succeeds.
Tensor borrow(void* buffer, const Shape& shape, Dtype dtype, const DevicePointer& device,
              BorrowOptions& options);

/// All of a tensor's storage, read as another dtype and shape of the same size.
Tensor alias(const Tensor& tensor, const Shape& shape, Dtype dtype);

/// All of a tensor's storage, in its base shape.
Tensor whole_storage(const Tensor& tensor);

/// What the address of a dtype's elements or blocks must be a multiple of.
inline int alignment_of(Dtype dtype) {
  int alignment = std::gcd(info(dtype).block_bytes, 8);  // all that a plugin's block can need
  formats::visit_format(dtype, [&]<class Block>() { alignment = alignof(Block); });
  return alignment;
}

}  // namespace tensoryard::internal
