// What a kernel is given.
#pragma once

#include <tensoryard/sdk/failure.hpp>
#include <tensoryard/sdk/view.hpp>

namespace tensoryard::sdk {

class Call {
 public:
  explicit Call(const TyCall& call) : call_(call) {}

  [[nodiscard]] const TyCall& raw() const { return call_; }
  [[nodiscard]] int operand_count() const { return call_.operand_count; }
  [[nodiscard]] View operand(int index) const {
    return index < call_.operand_count ? call_.operands[index] : nullptr;
  }
  [[nodiscard]] View result(int index = 0) const { return call_.results[index]; }
  [[nodiscard]] const TyValue& option(int index) const { return call_.options[index]; }
  [[nodiscard]] Dtype working() const { return Dtype{call_.working}; }
  [[nodiscard]] int workers() const { return call_.threads->count; }

  /// The scratch that `prepare` asked for, where buffers are addresses.
  [[nodiscard]] std::byte* scratch() const {
    return static_cast<std::byte*>(call_.scratch_buffer) + call_.scratch_offset;
  }

  /// Runs task(index, worker) for each index below `tasks`. A task must not throw.
  template <class Task>
  void parallel_for(std::int64_t tasks, Task task) const {
    if (tasks == 1) {
      task(std::int64_t{0}, 0);
      return;
    }
    const auto entry = [](void* context, std::int64_t index, std::int32_t worker) noexcept {
      (*static_cast<Task*>(context))(index, worker);
    };
    call_.threads->parallel_for(call_.threads, tasks, entry, &task);
  }

  /// Runs task(first, end, worker) over `count` items, `grain` at a time. The pieces do not depend
  /// on the number of threads, and one piece stays on the calling thread.
  template <class Task>
  void parallel_ranges(std::int64_t count, std::int64_t grain, Task task) const {
    parallel_for(count <= grain ? 1 : ceil_div(count, grain), [&](std::int64_t index, int worker) {
      task(index * grain, std::min(count, (index + 1) * grain), worker);
    });
  }

 private:
  const TyCall& call_;
};

}  // namespace tensoryard::sdk
