// A stack of its own on which a thread of a kernel can pause.
#pragma once

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <functional>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace executor {

/// Runs one task after another, and is never destroyed.
class Fiber {
 public:
  Fiber() {
    const boost::context::stack_context stack =
        boost::context::protected_fixedsize_stack(stack_bytes).allocate();
    own_ = {static_cast<char*>(stack.sp) - stack.size, stack.size};
    other_side_ = boost::context::fiber(
        std::allocator_arg, boost::context::preallocated(stack.sp, stack.size, stack),
        boost::context::protected_fixedsize_stack(stack_bytes),
        [this](boost::context::fiber&& caller) -> boost::context::fiber {
          other_side_ = std::move(caller);
          arrive(nullptr, &callers_);
          for (;;) {
            (*task_)();
            task_ = nullptr;
            pause();
          }
        });
  }

  void assign(const std::function<void()>& task) { task_ = &task; }

  /// Runs the task until it pauses or ends. True if it ended.
  bool resume() {
    switch_to(own_, nullptr);
    return task_ == nullptr;
  }

  /// From within the task.
  void pause() { switch_to(callers_, &callers_); }

 private:
  static constexpr std::size_t stack_bytes = std::size_t{128} << 10;

  struct Stack {
    const void* bottom = nullptr;
    std::size_t bytes = 0;
  };

  // AddressSanitizer must be told of each change of stack. Boost does that only for its ucontext
  // fibers, which make a system call each time.
  void switch_to([[maybe_unused]] Stack target, Stack* origin) {
    void* frames = nullptr;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(&frames, target.bottom, target.bytes);
#endif
    other_side_ = std::move(other_side_).resume();
    arrive(frames, origin);
  }

  static void arrive([[maybe_unused]] void* frames, [[maybe_unused]] Stack* origin) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(frames, origin != nullptr ? &origin->bottom : nullptr,
                                    origin != nullptr ? &origin->bytes : nullptr);
#endif
  }

  boost::context::fiber other_side_;
  const std::function<void()>* task_ = nullptr;
  Stack own_, callers_;
};

}  // namespace executor
