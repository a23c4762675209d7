#include "runtime/exit.hpp"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <tuple>
#include <vector>

namespace tensoryard::vulkan {
namespace {

struct Exit {
  std::atomic<bool> has_begun;
  std::mutex mutex;
  std::vector<std::weak_ptr<std::function<void()>>> duties;
  std::vector<const void*> abandoned;  // so that leak checkers see them
};

/// Never destroyed, since it is used to the very end.
Exit& state() {
  static Exit& only = *new Exit;
  return only;
}

void begin() {
  const std::scoped_lock lock(state().mutex);
  if (!state().has_begun.exchange(true)) {
    for (const auto& duty : state().duties) {
      if (const auto settle = duty.lock()) {
        (*settle)();
      }
    }
  }
}

}  // namespace

bool is_exiting() { return state().has_begun; }

std::shared_ptr<void> before_exit(std::function<void()> settle) {
  auto duty = std::make_shared<std::function<void()>>(std::move(settle));
  const std::scoped_lock lock(state().mutex);
  std::erase_if(state().duties, [](const auto& known) { return known.expired(); });
  state().duties.push_back(duty);
  if (std::atexit(begin) != 0) {  // handlers run in the reverse of this order
    throw std::bad_alloc();
  }
  return duty;
}

// `exit` destroys its thread's own objects first, and then runs the newest handler.
void watch_this_thread() {
  struct Watch {
    ~Watch() { std::ignore = std::atexit(begin); }
  };
  thread_local const Watch watch;
}

void abandon(const void* object) {
  const std::scoped_lock lock(state().mutex);
  state().abandoned.push_back(object);
}

}  // namespace tensoryard::vulkan
