// Ordering work across a device's streams.
//
// Each stream numbers its submissions, and each storage records the last submission on each stream
// that used it and that wrote it. Work then waits only on other streams, and only if it must.
//
// A write that may yet turn out to have met bad data is also recorded on all that is computed from
// it, so that a read raises the fault whichever stream has it.
#pragma once

#include <tensoryard/plugin.h>

#include <atomic>
#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list.hpp>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/fork.hpp"

namespace tensoryard::internal {

struct StreamState {
  /// `adopted` points to the app's native stream, or is null to make one.
  StreamState(const TyBackend& backend, void* device, void* const* adopted, std::string_view name);
  ~StreamState() { backend.close_stream(handle); }
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;

  const TyBackend& backend;
  void* handle = nullptr;
  void* native;
  std::atomic<bool> is_sealed = false;    ///< the app has let go of it
  std::atomic<std::uint64_t> vetted = 0;  ///< the faults of submissions up to this have been raised
  // Guarded by the scheduler's lock.
  std::uint64_t submitted = 0;
  std::uint64_t signalled = 0;
};

using StreamPointer = std::shared_ptr<StreamState>;

struct Use {
  StreamPointer stream;
  std::uint64_t last = 0;
  std::uint64_t last_write = 0;

  [[nodiscard]] bool has_ended() const { return stream->backend.reached(stream->handle) >= last; }
  [[nodiscard]] bool is_vetted() const { return last_write <= stream->vetted; }
};

using Uses = boost::container::small_vector<Use, 1>;

/// Adds `other` to `uses`, as when two pieces of memory become one.
void merge(Uses& uses, std::span<const Use> other);

/// Something that must outlive queued work, and whose destructor then lets go of a resource.
/// Handing one to a scheduler allocates nothing, so a destructor may.
class Cleanup : public boost::intrusive::list_base_hook<> {
 public:
  /// `uses` is a member of the derived class.
  explicit Cleanup(const Uses& uses) : awaited(uses) {}
  virtual ~Cleanup() = default;
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;

  const Uses& awaited;
};

/// The streams of one device. On a device without any, all of this does nothing.
class Scheduler {
 public:
  Scheduler(const TyBackend* backend, void* device, std::string name);
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  [[nodiscard]] bool has_streams() const { return default_ != nullptr; }
  [[nodiscard]] const StreamPointer& default_stream() const { return default_; }
  /// `adopted` points to the app's native stream, or is null to make one.
  StreamPointer open(void* const* adopted);
  /// Marks the end of the stream's work, so that nothing need ever be queued on it again.
  void seal(StreamState& stream) noexcept;

  /// Runs `queue` after making `stream` wait for conflicting work, and records the new uses.
  template <class Queue>
  void submit(const StreamPointer& stream, std::span<Uses* const> read,
              std::span<Uses* const> written, Queue queue) {
    run_due_cleanups();
    const std::scoped_lock lock(mutex_);
    before_submission(stream, read, written);
    queue();
  }

  /// Records that all which the app has queued on `stream` so far may write a storage.
  void note_use(const StreamPointer& stream, Uses& uses) noexcept;

  /// For a stream of another device to follow: a signalled value that covers all queued so far.
  std::uint64_t signal_all(StreamState& stream);
  /// Keeps a storage from being written or reused until another device's `reader` reaches `value`.
  void lend(const StreamPointer& stream, Uses& uses, StreamState& reader, std::uint64_t value);

  /// These block without holding the lock, then raise any fault.
  void wait(const StreamPointer& stream);
  void wait_for_all();
  /// Raise a fault that has shown: on a stream, on those that wrote a storage, or on any.
  void check(const StreamPointer& stream);
  void check(const Uses& uses);
  void check_all();

  /// For memory that is about to go: blocks until the work has ended, or the device is lost. False
  /// if the backend keeps failing to wait.
  bool drain(StreamState& stream, std::uint64_t counter = UINT64_MAX) noexcept;
  bool drain(const Uses& uses) noexcept;

  /// Destroys `cleanup` now if its uses have ended, and otherwise at some call after they have.
  void after(std::unique_ptr<Cleanup> cleanup) noexcept;
  /// Waits for the uses of all cleanups, and destroys them.
  void finish_cleanups() noexcept;

 private:
  void before_submission(const StreamPointer& stream, std::span<Uses* const> read,
                         std::span<Uses* const> written);
  void follow(StreamState& stream, StreamState& leader, std::uint64_t counter);
  std::uint64_t signal(StreamState& stream, std::uint64_t counter);
  void block_on(StreamState& stream, std::uint64_t counter);
  void take_fault(StreamState& stream);
  void vet(StreamState& stream);
  void require_own_process() const;
  void run_due_cleanups();
  std::vector<StreamPointer> live_streams();

  const TyBackend* backend_;
  void* device_;
  std::string name_;
  ProcessMark process_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<StreamState>> streams_;
  StreamPointer default_;
  boost::intrusive::list<Cleanup> cleanups_;  // owned
  std::atomic<bool> has_cleanups_ = false;
};

}  // namespace tensoryard::internal
