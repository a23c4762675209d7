#include "runtime/stream.hpp"

#include <algorithm>
#include <atomic>
#include <tensoryard/formats/from_codes.hpp>

#include "runtime/graph.hpp"

namespace tensoryard::cuda {

Pinned SpareRecords::take() {
  const std::scoped_lock lock(mutex_);
  const auto idle = std::ranges::find_if(
      spares_, [](const Spare& spare) { return is_done(spare.last_use.get()); });
  if (idle == spares_.end()) {
    return pin(sizeof(FaultRecord));
  }
  Pinned record = std::move(idle->record);
  spares_.erase(idle);
  return record;
}

void SpareRecords::give(Pinned record, SharedEvent last_use) {
  const std::scoped_lock lock(mutex_);
  spares_.push_back({std::move(record), std::move(last_use)});
}

Stream::Stream(int device, SpareRecords& spares, void* const* adopted)
    : device_(device), spares_(spares) {
  const Current current(device_);
  if (adopted != nullptr) {
    native_ = static_cast<cudaStream_t>(*adopted);
    if (native_ == cudaStreamPerThread) {  // any thread may signal a stream
      throw sdk::Failure(TY_FAILED,
                         "cudaStreamPerThread is another stream on each thread; create one");
    }
    int owner = 0;
    check(cudaStreamGetDevice(native_, &owner), "adopt the stream");
    if (owner != device_) {
      throw sdk::Failure(TY_FAILED, "the stream belongs to device " + std::to_string(owner));
    }
  } else {
    owned_ = make_stream();
    native_ = owned_.get();
  }
  record_ = spares_.take();
  record() = {};
}

// The core signals a stream's last work before it lets go of the stream.
Stream::~Stream() {
  spares_.give(std::move(record_), pending_.empty() ? nullptr : pending_.back().event);
}

void Stream::signal(std::uint64_t value) {
  const Current current(device_);
  SharedEvent event = mark(native_);
  const std::scoped_lock lock(mutex_);
  pending_.push_back({value, std::move(event)});
}

std::uint64_t Stream::reached() noexcept {
  const std::scoped_lock lock(mutex_);
  if (pending_.empty()) {
    return reached_;
  }
  const Relaxed relaxed;
  while (!pending_.empty() && is_done(pending_.front().event.get())) {
    reached_ = pending_.front().value;
    pending_.pop_front();
  }
  return reached_;
}

void Stream::wait(std::uint64_t value) {
  if (const SharedEvent event = event_for(value)) {
    check(cudaEventSynchronize(event.get()), "finish the queued work");
  }
}

void Stream::follow(sdk::Stream& leader, std::uint64_t value) {
  if (const SharedEvent event = static_cast<Stream&>(leader).event_for(value)) {
    const Current current(device_);
    check(cudaStreamWaitEvent(native_, event.get(), 0), "order two streams");
  }
}

void Stream::fill(void* memory, int byte, std::size_t bytes) const {
  const Current current(device_);
  check(cudaMemsetAsync(memory, byte, bytes, handle()), "fill memory");
}

void Stream::take_fault() {
  const std::atomic_ref shown(record().fault);
  const Fault fault = shown.load(std::memory_order_acquire);
  if (fault == Fault::none) [[likely]] {
    return;
  }
  const std::int64_t position = record().position;
  const std::int64_t value = record().value;
  const std::int64_t limit = record().limit;
  shown.store(Fault::none, std::memory_order_release);
  if (fault == Fault::unfit_codes) {
    throw formats::unfit_codes(position, value);
  }
  throw fault == Fault::bad_id ? sdk::bad_id(position, value, limit) : sdk::unquantizable(position);
}

void* Stream::begin_graph() {
  const Current current(device_);
  recorder_ = begin_capture();
  launches_before_graph_ = launches_;
  return recorder_.get();
}

std::unique_ptr<sdk::Graph> Stream::end_graph() {
  OwnedStream recorder = std::move(recorder_);
  const Current current(device_);
  return end_capture(std::move(recorder), launches_ > launches_before_graph_ ? &record() : nullptr,
                     *this);
}

SharedEvent Stream::event_for(std::uint64_t value) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::lower_bound(pending_, value, {}, &Signal::value);
  return value > reached_ && found != pending_.end() ? found->event : nullptr;
}

}  // namespace tensoryard::cuda
