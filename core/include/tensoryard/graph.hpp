// Recording calls once, and running them again without checking, routing or allocating.
#pragma once

#include <functional>
#include <tensoryard/tensor.hpp>

namespace tensoryard {

namespace internal {
class Recording;
}

/// Calls whose shapes, views, options and addresses are fixed. It keeps all its tensors alive.
/// Copies share one recording, and their replays take turns.
class TY_API Graph {
 public:
  /// Runs the calls on this thread's streams. They read their inputs anew, host ones included.
  void replay() const;

  /// Kernels, and copies between devices.
  [[nodiscard]] std::int64_t size() const;
  /// Of the temporaries, which share memory wherever their lives do not overlap.
  [[nodiscard]] std::int64_t temporary_bytes() const;

 private:
  friend Graph capture(const std::function<void()>& work);
  explicit Graph(std::shared_ptr<internal::Recording> recording)
      : recording_(std::move(recording)) {}

  std::shared_ptr<internal::Recording> recording_;
};

/// Records the calls that `work` makes on this thread, and runs none of them. A result that
/// outlives `work` has its values after each replay. Reading one before `work` ends is an error.
TY_API Graph capture(const std::function<void()>& work);

}  // namespace tensoryard
