#include "runtime/threads.hpp"

#include <array>
#include <atomic>
#include <boost/container/small_vector.hpp>
#include <fstream>

#include "runtime/fork.hpp"

namespace tensoryard::internal {
namespace {

/// The tasks that one worker starts on. The others join in once their own are done.
struct Share {
  std::int64_t next;
  std::int64_t end;
  std::array<std::byte, 112> own_cache_lines;
};

using Shares = boost::container::small_vector<Share, 64>;

bool make_room(Shares& shares, int workers) {
  try {
    shares.resize(workers, boost::container::default_init);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

/// oneTBB cannot start its workers again in a child of `fork`.
bool has_lost_workers() {
  static const ProcessMark first_use;
  return first_use.is_inherited();
}

std::optional<int> quota_in(const std::filesystem::path& group) {
  std::int64_t quota = 0;  // stays 0 for "max", and is -1 for no limit in version 1
  std::int64_t period = 0;
  if (std::ifstream limit(group / "cpu.max"); limit) {
    limit >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) {
    return std::nullopt;
  }
  return static_cast<int>((quota + period - 1) / period);
}

}  // namespace

Threads::Threads(int threads) : TyThreads{sizeof(TyThreads), threads, run}, workers_(threads) {}

// A plugin calls this, so it must not throw. Short of memory, the calling thread does all the work.
void Threads::run(const TyThreads* self, std::int64_t tasks, Task task, void* context) {
  const auto workers = static_cast<int>(std::min<std::int64_t>(self->count, tasks));
  Shares shares;
  if (workers <= 1 || has_lost_workers() || !make_room(shares, workers)) {
    for (std::int64_t index = 0; index < tasks; ++index) {
      task(context, index, 0);
    }
    return;
  }
  for (int worker = 0; worker < workers; ++worker) {
    shares[worker].next = tasks * worker / workers;
    shares[worker].end = tasks * (worker + 1) / workers;
  }
  auto work = [&](int worker) {
    for (int turn = 0; turn < workers; ++turn) {
      Share& share = shares[(worker + turn) % workers];
      const std::atomic_ref next(share.next);
      while (next.load(std::memory_order_relaxed) < share.end) {
        if (const auto index = next.fetch_add(1, std::memory_order_relaxed); index < share.end) {
          task(context, index, worker);
        }
      }
    }
  };
  const auto entry = [](void* body, int worker) { (*static_cast<decltype(work)*>(body))(worker); };
  if (!static_cast<const Threads*>(self)->workers_.run(workers, entry, &work)) {
    work(0);
  }
}

std::optional<int> cgroup_cpus(const std::filesystem::path& root) {
  std::optional<int> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && !("," + controllers + ",").contains(",cpu,")) {
      continue;
    }
    std::filesystem::path group = root / "sys/fs/cgroup" / controllers;
    for (const std::filesystem::path& part : std::filesystem::path(path)) {
      group /= part.relative_path();
      if (const auto cpus = quota_in(group)) {
        tightest = std::min(*cpus, tightest.value_or(*cpus));
      }
    }
  }
  return tightest;
}

int default_thread_count() {
  const int allowed = Workers::allowed();
  return std::min(allowed, cgroup_cpus().value_or(allowed));
}

}  // namespace tensoryard::internal
