// Running a function on several threads at once.
#pragma once

#include <memory>

namespace tensoryard::internal {

/// Threads of oneTBB, which sleep within a fraction of a millisecond of falling idle.
class Workers {
 public:
  explicit Workers(int threads);
  ~Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  /// Calls work(context, worker) for each worker below `count`. False if oneTBB lacked the means,
  /// and so may have left some out.
  bool run(int count, void (*work)(void* context, int worker), void* context) const noexcept;

  /// The CPUs in this process's affinity mask.
  static int allowed();

 private:
  struct Arena;

  std::unique_ptr<Arena> arena_;
};

}  // namespace tensoryard::internal
