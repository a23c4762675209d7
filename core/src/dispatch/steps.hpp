// Taking a routing step: its policy, its counter and its warning.
#pragma once

#include "dispatch/call.hpp"
#include "dispatch/context.hpp"

namespace tensoryard::internal {

/// What a step works on: an operand's index, or one of these.
inline constexpr int the_result = -1;
inline constexpr int the_call = -2;

/// Throws if the step may not be taken. While it lives, this thread's calls are the step's work.
class StepScope {
 public:
  /// `bytes` is the size of what the step makes, which some default policies look at.
  StepScope(Step step, const Call& call, int subject, std::int64_t bytes = 0);

 private:
  ContextScope scope_;
};

}  // namespace tensoryard::internal
