// ThreadSanitizer cannot see how a packaged oneTBB hands work between threads. So this file, which
// holds all of oneTBB's inline scheduling, is never instrumented, and declares the only two orders
// that `run` promises: each worker starts after the call, and ends before its return.
#include "runtime/workers.hpp"

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): null without the
// sanitizer
extern "C" [[gnu::weak]] void __tsan_acquire(void* address);
extern "C" [[gnu::weak]] void __tsan_release(void* address);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace tensoryard::internal {
namespace {

/// What a thread did before `leave` happens before what another does after a later `arrive`.
struct Edge {
  void leave() { __tsan_release != nullptr ? __tsan_release(this) : void(); }
  void arrive() { __tsan_acquire != nullptr ? __tsan_acquire(this) : void(); }
};

}  // namespace

struct Workers::Arena : tbb::task_arena {
  using task_arena::task_arena;
};

// oneTBB prints a warning if asked for more threads than there are CPUs.
Workers::Workers(int threads) : arena_(std::make_unique<Arena>(std::min(threads, allowed()))) {}

Workers::~Workers() = default;

bool Workers::run(int count, void (*work)(void*, int), void* context) const noexcept {
  Edge start;
  Edge end;
  const auto each = [&](int worker) {
    start.arrive();
    work(context, worker);
    end.leave();
  };
  bool has_run_all = true;
  start.leave();
  try {
    arena_->execute([&] { tbb::parallel_for(0, count, each, tbb::static_partitioner{}); });
  } catch (const std::exception&) {
    has_run_all = false;
  }
  end.arrive();
  return has_run_all;
}

int Workers::allowed() { return tbb::info::default_concurrency(); }

}  // namespace tensoryard::internal
