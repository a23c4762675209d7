// The one thread pool, lent to plugins as TyThreads.
#pragma once

#include <tensoryard/plugin.h>

#include <filesystem>
#include <optional>

#include "runtime/workers.hpp"

namespace tensoryard::internal {

class Threads : public TyThreads {
 public:
  explicit Threads(int threads);

 private:
  using Task = void (*)(void*, std::int64_t, std::int32_t);

  static void run(const TyThreads* self, std::int64_t tasks, Task task, void* context);

  Workers workers_;
};

/// The CPUs that the tightest cgroup quota on this process pays for, rounded up.
std::optional<int> cgroup_cpus(const std::filesystem::path& root = "/");

/// What affinity and the cgroup quota allow.
int default_thread_count();

}  // namespace tensoryard::internal
