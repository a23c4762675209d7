// A device's allocator. It carves chunks out of large buffers by best fit, and joins them again
// when they are freed. Small chunks first rest in a list for their size, where the next call finds
// them.
#pragma once

#include <oneapi/tbb/spin_mutex.h>

#include <boost/intrusive/set.hpp>
#include <deque>

#include "tensor/storage.hpp"

namespace tensoryard::internal {

/// Where a pool's buffers come from.
struct BufferSource {
  std::int64_t alignment;
  std::int64_t largest;
  bool is_host;
  std::function<void*(std::int64_t bytes)> allocate;
  std::function<void(void* buffer, std::int64_t bytes)> release;
};

class Pool {
 public:
  Pool(BufferSource source, Scheduler& scheduler)
      : source_(std::move(source)), scheduler_(scheduler) {}
  ~Pool() { trim(); }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  /// Sets the storage's buffer, byte_offset and bytes.
  Storage& allocate(std::int64_t bytes, const DevicePointer& device);
  /// Releasing the last storage may end the runtime, and so this pool.
  void release(Storage& storage) noexcept;
  /// Gives back every buffer that holds no tensor, once the work queued on it has ended.
  void trim() noexcept;
  /// Lets streams close that the app has dropped, and that only free memory remembers.
  void forget_dropped_streams();
  MemoryUse use();
  [[nodiscard]] std::int64_t alignment() const { return source_.alignment; }

 private:
  struct Chunk : Storage, boost::intrusive::set_base_hook<> {
    std::int64_t capacity = 0;
    Chunk* before = nullptr;  // its neighbours in the buffer
    Chunk* after = nullptr;
    Chunk* next = nullptr;  // in a list of resting or spare chunks

    friend bool operator<(const Chunk& a, const Chunk& b) { return a.capacity < b.capacity; }
  };

  struct Resting {
    Chunk* first = nullptr;
    int count = 0;

    void push(Chunk& chunk) {
      chunk.next = std::exchange(first, &chunk);
      ++count;
    }
    Chunk& pop() {
      --count;
      return *std::exchange(first, first->next);
    }
  };

  static constexpr std::int64_t resting_sizes = 256;  // multiples of the alignment
  static constexpr int resting_per_size = 8;

  using Lock = std::unique_lock<tbb::spin_mutex>;

  // These need the lock. Those that are given it let go of it for a time.
  Chunk* take_free(std::int64_t capacity);
  Chunk& make_room(std::int64_t capacity, Lock& lock);
  void grow(std::int64_t bytes, Lock& lock);
  void release_unused_buffers(bool may_wait, Lock& lock) noexcept;
  void join_resting() noexcept;
  void make_free(Chunk& chunk) noexcept;
  void absorb_next(Chunk& chunk);
  Chunk& next_spare();
  Resting* resting_list(std::int64_t capacity);

  BufferSource source_;
  Scheduler& scheduler_;
  std::mutex trimming_;    // so that no trim ends while another still has a buffer to give back
  tbb::spin_mutex mutex_;  // never held across a call that may block
  /// The first list, for a size that nothing has, holds those that could not be joined yet.
  std::array<Resting, resting_sizes> resting_;
  std::deque<Chunk> chunks_;
  boost::intrusive::multiset<Chunk> free_;
  Chunk* spares_ = nullptr;
  MemoryUse use_;
  DevicePointer kept_alive_;  // while anything is in use
};

}  // namespace tensoryard::internal
