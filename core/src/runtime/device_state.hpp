// A started device: its streams, its memory and its routes.
#pragma once

#include "dispatch/plan_cache.hpp"
#include "runtime/pool.hpp"

namespace tensoryard::internal {

struct RuntimeState;

/// The runtime owns it, and a DevicePointer shares the ownership of that runtime.
class DeviceState {
 public:
  /// The host.
  explicit DeviceState(RuntimeState& runtime);
  DeviceState(RuntimeState& runtime, const TyBackend& backend, int index, const TyDeviceInfo& info);

  [[nodiscard]] bool is_host() const { return backend == nullptr; }
  [[nodiscard]] void* handle() const { return handle_.get(); }
  /// This thread's; null on a device without streams.
  [[nodiscard]] const StreamPointer& current_stream() const;

  // Both return once the host's memory is free to use. Offsets are from the storage's start.
  void upload(const Tensor& target, std::int64_t byte_offset, std::span<const std::byte> bytes);
  void download(const Tensor& source, std::int64_t byte_offset, std::span<std::byte> bytes);

  [[nodiscard]] bool is_peer_of(const DeviceState& other) const {
    return backend == other.backend && scheduler.has_streams() && backend->follow != nullptr &&
           backend->copy_peer != nullptr;
  }
  /// Queues a copy from a peer. Both tensors are dense and contiguous.
  void copy_from_peer(const Tensor& source, const Tensor& target);

  RuntimeState& runtime;
  const TyBackend* const backend = nullptr;
  const std::string kind;
  const int index = 0;
  const std::string name;

 private:
  void copy(const Tensor& tensor, TyCopy copy);

  // Declared before the streams and buffers, so that it closes after them.
  std::unique_ptr<void, void (*)(void*)> handle_;

 public:
  Scheduler scheduler;
  Pool pool;
  PlanCache plans;
};

/// What the public Stream handles of one stream share.
struct StreamLease {
  StreamLease(DevicePointer device, StreamPointer stream)
      : device(std::move(device)), stream(std::move(stream)) {}
  ~StreamLease();
  StreamLease(const StreamLease&) = delete;
  StreamLease& operator=(const StreamLease&) = delete;

  DevicePointer device;
  StreamPointer stream;
};

/// The host of the runtime that `device` belongs to.
DevicePointer host_of(const DevicePointer& device);

}  // namespace tensoryard::internal
