// The end of the process. A driver's static objects die before those of an app that were made
// before it was loaded, such as a global tensor. So once exit has begun, no driver is called.
#pragma once

#include <functional>
#include <memory>

namespace tensoryard::vulkan {

bool is_exiting();

/// Has `settle` run when exit begins, ahead of the static objects of the drivers loaded so far,
/// unless the result has been dropped by then.
std::shared_ptr<void> before_exit(std::function<void()> settle);

/// For a thread that calls a driver. If it is the one to exit, `settle` then also runs ahead of the
/// static objects that the driver makes later, as lavapipe does when it first compiles.
void watch_this_thread();

/// Keeps an object from being destroyed.
void abandon(const void* object);

struct DeleteUnlessExiting {
  template <class T>
  void operator()(T* object) const {
    is_exiting() ? abandon(object) : delete object;
  }
};

/// Owns something that holds a driver's objects.
template <class T>
using Held = std::unique_ptr<T, DeleteUnlessExiting>;

}  // namespace tensoryard::vulkan
