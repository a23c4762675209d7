#pragma once

#include <memory>
#include <tensoryard/error.hpp>

namespace tensoryard {

namespace internal {
struct Access;
class DeviceState;
struct StreamLease;
}  // namespace internal

/// An ordered queue of work on one device. The library orders work across streams by itself.
class TY_API Stream {
 public:
  /// Blocks until the work queued so far has ended, and raises any fault that it met.
  void wait() const;
  /// Raises a fault that has already shown. Never blocks.
  void check() const;
  /// The backend's own handle, such as a cudaStream_t; null on a device without streams.
  [[nodiscard]] void* native() const;

 private:
  friend internal::Access;
  explicit Stream(std::shared_ptr<internal::StreamLease> lease) : lease_(std::move(lease)) {}

  std::shared_ptr<internal::StreamLease> lease_;
};

/// While it lives, this thread's ops on the stream's device use that stream. It must end on the
/// thread that made it.
class TY_API StreamScope {
 public:
  explicit StreamScope(Stream stream);
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

 private:
  friend internal::Access;

  Stream stream_;
  mutable const StreamScope* outer_;  // changes if that one ends first
};

/// Bytes in a device's pool.
struct MemoryUse {
  std::int64_t in_use = 0;    ///< by tensors
  std::int64_t peak = 0;      ///< the most that has been in use
  std::int64_t reserved = 0;  ///< taken from the system
};

/// A started device. It keeps its runtime alive.
class TY_API Device {
 public:
  /// As in "cpu" or "cuda:1".
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] bool is_host() const;

  /// The stream that this thread's ops use now.
  [[nodiscard]] Stream stream() const;
  [[nodiscard]] Stream new_stream() const;
  /// Adopts the app's own stream, which is never destroyed, nor waited on unasked.
  [[nodiscard]] Stream wrap_stream(void* native) const;
  /// As on a Stream, for all of this device's streams.
  void wait() const;
  void check() const;

  [[nodiscard]] MemoryUse memory() const;
  /// Gives the pool's unused memory back to the system, after waiting for the work queued on it.
  void trim() const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  friend internal::Access;
  explicit Device(std::shared_ptr<internal::DeviceState> state) : state_(std::move(state)) {}

  std::shared_ptr<internal::DeviceState> state_;
};

}  // namespace tensoryard
