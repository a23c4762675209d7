// What the calls on this thread are part of.
//
// A rehearsal runs the very code that a call does, but on tensors with no memory and without
// launching anything. That is how a route is tried before it is taken, and how `explain` works.
#pragma once

#include <tensoryard/dispatch.hpp>

namespace tensoryard::internal {

class Guards;
class Profiler;
class Recording;

/// What a profile calls a kernel. Errors start with the op.
struct Label {
  std::string_view op, kernel;
};

/// The innermost routing step, if any, and the op that takes it.
struct Purpose {
  std::optional<Step> step;
  std::string_view op;
};

struct Context {
  bool is_rehearsal = false;
  std::uint8_t banned = 0;  ///< a bit for each step that would loop, or defeat the outer one
  int depth = 0;
  std::vector<Action>* actions = nullptr;  ///< where a rehearsal reports, if anywhere

  Purpose purpose;
  Recording* recording = nullptr;  ///< takes the launches, which then do not run
  Profiler* profiler = nullptr;
  Guards* guards = nullptr;

  /// For work that is part of no route.
  static Context apart();

  [[nodiscard]] Context banning(Step step) const {
    Context stricter = *this;
    stricter.banned |= 1U << static_cast<int>(step);
    return stricter;
  }
  [[nodiscard]] bool bans(Step step) const { return (banned >> static_cast<int>(step) & 1) != 0; }
};

inline thread_local constinit Context current_context;

inline const Context& context() { return current_context; }

inline Context Context::apart() {
  return {
      .recording = context().recording, .profiler = context().profiler, .guards = context().guards};
}

class ContextScope {
 public:
  explicit ContextScope(const Context& inner) : outer_(std::exchange(current_context, inner)) {}
  ~ContextScope() { current_context = outer_; }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  Context outer_;
};

/// Rehearses `work`. If that finds no route, gives the error and takes back what it reported.
template <class Work>
std::optional<Error> rehearse(Work work) {
  Context inner = context();
  inner.is_rehearsal = true;
  const std::size_t reported = inner.actions != nullptr ? inner.actions->size() : 0;
  try {
    const ContextScope scope(inner);
    work();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported && error.code() != ErrorCode::denied) {
      throw;
    }
    if (inner.actions != nullptr) {
      inner.actions->resize(reported);
    }
    return error;
  }
}

}  // namespace tensoryard::internal
