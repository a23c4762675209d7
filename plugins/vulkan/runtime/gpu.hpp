// An open device's driver objects, which its streams share.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "runtime/buffer.hpp"
#include "runtime/exit.hpp"
#include "runtime/pipelines.hpp"

namespace tensoryard::vulkan {

struct Queue {
  vk::raii::Queue handle;
  std::mutex mutex;
};

class Gpu {
 public:
  explicit Gpu(const vk::raii::PhysicalDevice& physical);
  ~Gpu() { drain(); }

  /// A timeline semaphore that nothing else holds, at any value. They are used again and last as
  /// long as the device, since Mesa's queue thread may still touch one whose work has ended.
  std::shared_ptr<vk::raii::Semaphore> spare_timeline();
  /// Streams take the queues in turn.
  Queue& next_queue() { return queues_[streams_++ % queues_.size()]; }

  Address allocate(std::int64_t bytes);
  void release(Address first);
  /// Throws unless the range lies in a buffer from `allocate`: a shader would crash on it.
  const Buffer& holder_of(Range range);
  Address resident(std::span<const std::byte> table);

  /// After this, no queued work can be trusted to run.
  void lose();
  [[nodiscard]] bool has_ended() const { return is_lost_ || is_exiting(); }

  /// Like `attempt`, but it calls no driver that has ended.
  decltype(auto) use(const char* goal, auto body) {
    if (has_ended()) [[unlikely]] {
      throw sdk::Failure(TY_DEVICE_LOST,
                         std::string("cannot ") + goal + ": " +
                             (is_lost_ ? "the device is lost" : "the process is exiting"));
    }
    watch_this_thread();
    try {
      return attempt(goal, body);
    } catch (const sdk::Failure& failure) {
      if (failure.status == TY_DEVICE_LOST) {
        lose();
      }
      throw;
    }
  }

  const Hardware hardware;
  const vk::raii::Device device;
  Pipelines pipelines{device};

 private:
  void drain();

  std::deque<Queue> queues_;
  std::atomic<std::size_t> streams_ = 0;
  std::atomic<bool> is_lost_ = false;
  std::shared_mutex mutex_;
  std::map<Address, Buffer, std::greater<>> buffers_;
  std::map<const std::byte*, Buffer> tables_;
  std::vector<std::shared_ptr<vk::raii::Semaphore>> timelines_;
  std::shared_ptr<void> exit_notice_;
};

}  // namespace tensoryard::vulkan
