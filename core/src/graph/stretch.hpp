// Consecutive kernels of a recording, on one device that makes graphs or has no streams to order.
//
// A stream runs them one by one the first time, which lets the backend load and compile what they
// need, and costs a single replay nothing. The second time it records them as a graph.
#pragma once

#include "tensor/storage.hpp"

namespace tensoryard::internal {

struct Entry;

class Stretch {
 public:
  /// The entries are settled, and outlive it.
  explicit Stretch(std::vector<Entry*> entries);
  ~Stretch();
  Stretch(const Stretch&) = delete;
  Stretch& operator=(const Stretch&) = delete;

  /// As one submission, on this thread's stream.
  void replay();

 private:
  /// A backend's graph. It holds its stream, which so closes after it.
  struct Recorded final : Cleanup {
    explicit Recorded(const StreamPointer& stream) : Cleanup(uses), uses{Use{stream}} {}
    ~Recorded() override;

    Uses uses;  ///< its last run
    void* handle = nullptr;
  };

  struct Runner {
    StreamPointer stream;
    std::int64_t runs = 0;
    std::unique_ptr<Recorded> graph;
  };

  Runner& runner_on(const StreamPointer& stream);
  void release(Runner& runner) noexcept;
  // With streams, these need the scheduler's lock.
  void record(Runner& runner);
  void queue_each(void* stream, void* native);

  std::vector<Entry*> entries_;
  DeviceState& device_;
  std::vector<Uses*> read_, written_;
  std::vector<Runner> runners_;
};

}  // namespace tensoryard::internal
