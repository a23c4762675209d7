#include "dispatch/launch.hpp"

#include <boost/container/static_vector.hpp>

#include "graph/profiler.hpp"
#include "graph/recording.hpp"
#include "runtime/runtime_state.hpp"

namespace tensoryard::internal {
namespace {

/// Room for one function's message. It is on the stack, since a recording keeps many launches.
class LentError {
 public:
  explicit LentError(TyCall& call) : call_(call) {
    error_.message[0] = '\0';
    call.error = &error_;
  }
  ~LentError() { call_.error = nullptr; }
  LentError(const LentError&) = delete;
  LentError& operator=(const LentError&) = delete;

 private:
  TyCall& call_;
  mutable TyError error_;
};

}  // namespace

Launch::Launch(const DevicePointer& device, std::span<const Tensor* const> operands,
               const Tensor& result, void* user_data)
    : device_(device),
      operands_(operands),
      result_(result),
      views_(operands.size(), boost::container::default_init) {
  for (std::size_t index = 0; index < operands.size(); ++index) {
    views_[index] = operands[index] != nullptr ? &raw(*operands[index]) : nullptr;
  }
  results_[0] = &raw(result);
  call_.size = sizeof call_;
  call_.operands = views_.data();
  call_.results = results_.data();
  call_.operand_count = static_cast<std::int32_t>(operands.size());
  call_.result_count = 1;
  call_.user_data = user_data;
  call_.device = device->handle();
  call_.stream = call_.native_stream = call_.scratch_buffer = nullptr;
  call_.scratch_offset = 0;
  call_.threads = &device->runtime.threads;
  set_options({}, result.dtype());
}

bool Launch::prepare(const Kernel& kernel) {
  if (kernel.prepare == nullptr) {
    return true;
  }
  if (kernel.is_absent_on(device_->index)) {
    return false;
  }
  const LentError error(call_);
  const TyStatus status = kernel.prepare(&call_, &scratch_bytes_);
  if (status == TY_ABSENT) {
    kernel.mark_absent_on(device_->index);
  } else if (status != TY_OK && status != TY_DECLINED) {
    raise(status, kernel.op->info.name, *call_.error);
  }
  return status == TY_OK;
}

void Launch::run(TyRun function, Label label) {
  const Context& current = context();
  if (current.recording == nullptr) {
    for (const Tensor* operand : operands_) {
      operand != nullptr ? require_memory(*operand) : void();
    }
    require_memory(result_);
    // The whole time of a small op is in calls like these.
    if (scratch_bytes_ == 0 && current.profiler == nullptr && !device_->scheduler.has_streams()) {
      queue(function, label.op);
      return;
    }
  }
  run_with(scratch_bytes_ > 0 ? allocate({scratch_bytes_}, u8, device_, false) : Tensor(), function,
           label);
}

void Launch::run_with(const Tensor& scratch, TyRun function, Label label) {
  const Context& current = context();
  if (current.recording != nullptr) [[unlikely]] {
    current.recording->add_kernel(device_, call_, operands_,
                                  {result_, second_ != nullptr ? *second_ : Tensor(), scratch},
                                  function, label);
  } else if (current.profiler != nullptr) [[unlikely]] {
    current.profiler->time(*device_, label, [&] { submit(scratch, function, label.op); });
  } else {
    submit(scratch, function, label.op);
  }
}

void Launch::submit(const Tensor& scratch, TyRun function, std::string_view context) {
  if (!device_->scheduler.has_streams()) {
    queue_on(nullptr, nullptr, scratch, function, context);
    return;
  }
  boost::container::small_vector<Uses*, 6> read;
  boost::container::static_vector<Uses*, 3> written;
  list_uses(scratch, read, written);
  const StreamPointer& stream = device_->current_stream();
  device_->scheduler.submit(
      stream, {read.data(), read.size()}, {written.data(), written.size()},
      [&] { queue_on(stream->handle, stream->native, scratch, function, context); });
}

void Launch::queue_on(void* stream, void* native, const Tensor& scratch, TyRun function,
                      std::string_view context) {
  if (scratch) {
    call_.scratch_buffer = storage_of(scratch).buffer;
    call_.scratch_offset = storage_of(scratch).byte_offset;
  }
  call_.stream = stream;
  call_.native_stream = native;
  queue(function, context);
}

void Launch::queue(TyRun function, std::string_view context) {
  const LentError error(call_);
  if (const TyStatus status = function(&call_); status != TY_OK) [[unlikely]] {
    raise(status, context, *call_.error);
  }
}

}  // namespace tensoryard::internal
