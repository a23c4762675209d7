// A device that is as awkward as the ABI allows. Its handles are not addresses, fresh and freed
// memory is poisoned, and a stream does no work until something waits for it.
#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <tensoryard/sdk/plugin.hpp>
#include <utility>

namespace late {

namespace sdk = tensoryard::sdk;

/// Turns an address into a handle and back. No process can read the handle as an address.
inline void* flipped(void* pointer) {
  const auto bits = reinterpret_cast<std::uintptr_t>(pointer) ^ (std::uintptr_t{1} << 62);
  return reinterpret_cast<void*>(bits);  // NOLINT(performance-no-int-to-ptr)
}

class Stream : public sdk::Stream {
 public:
  /// An adopted native stream is an int that counts the host's waits.
  Stream(std::recursive_mutex& mutex, int* adopted) : mutex_(mutex), waits_(adopted) {}
  ~Stream() override { run_until(*queue_, UINT64_MAX); }

  void push(std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    queue_->work.push_back(std::move(work));
  }

  void* native() override { return waits_; }
  void signal(std::uint64_t value) override {
    push([queue = queue_.get(), value] { queue->counter = value; });
  }
  std::uint64_t reached() noexcept override {
    const std::scoped_lock lock(mutex_);
    return queue_->counter;
  }
  void wait(std::uint64_t value) override {
    if (waits_ != nullptr) {
      ++*waits_;
    }
    run_until(*queue_, value);
  }
  void follow(sdk::Stream& leader, std::uint64_t value) override {
    push([this, other = static_cast<Stream&>(leader).queue_, value] { run_until(*other, value); });
  }
  void take_fault() override {
    const std::scoped_lock lock(mutex_);
    if (queue_->fault) {
      std::rethrow_exception(std::exchange(queue_->fault, nullptr));
    }
  }

 private:
  struct Queue {
    std::deque<std::function<void()>> work;
    std::uint64_t counter = 0;
    std::exception_ptr fault;
  };

  void run_until(Queue& queue, std::uint64_t value) noexcept {
    const std::scoped_lock lock(mutex_);
    while (queue.counter < value && !queue.work.empty()) {
      const std::function<void()> next = std::move(queue.work.front());
      queue.work.pop_front();
      try {
        next();
      } catch (...) {
        queue.fault = queue.fault ? queue.fault : std::current_exception();
      }
    }
  }

  std::recursive_mutex& mutex_;
  int* waits_;
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

/// Queues the work if the call has a stream, and does it now if not.
inline void submit(const auto& call, std::function<void()> work) {
  if (call.stream != nullptr) {
    sdk::stream_of<Stream>(call).push(std::move(work));
  } else {
    work();
  }
}

/// With `is_faulty`, `add` claims any view but ignores strides.
void add_kernels(sdk::Kernels& kernels, bool is_faulty);

}  // namespace late
