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
  /// Waits for `uses`, then gives the buffer back.
  std::function<void(void* buffer, std::int64_t bytes, Uses& uses)> release;
};

class Pool {
 public:
  explicit Pool(BufferSource source) : source_(std::move(source)) {}
  ~Pool() { trim(true); }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  /// Sets the storage's buffer, byte_offset and bytes.
  Storage& allocate(std::int64_t bytes, const DevicePointer& device);
  /// Releasing the last storage may end the runtime, and so this pool.
  void release(Storage& storage) noexcept;
  /// Gives back every buffer that holds no tensor; those with work still queued only if `may_wait`.
  void trim(bool may_wait) noexcept;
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

  struct Buffer {
    void* handle;
    std::int64_t bytes;
  };

  struct Resting {
    Chunk* first = nullptr;
    int count = 0;
  };

  static constexpr std::int64_t resting_sizes = 256;  // multiples of the alignment
  static constexpr int resting_per_size = 8;

  Chunk* take_free(std::int64_t capacity);
  Buffer obtain(std::int64_t capacity);
  void add(Buffer buffer);
  void make_free(Chunk& chunk);
  void absorb_next(Chunk& chunk);
  Chunk& spare();
  Resting* resting_list(std::int64_t capacity);
  Chunk* detach_unused_buffer(bool may_wait);

  BufferSource source_;
  tbb::spin_mutex mutex_;  // never held across a call that may block
  std::array<Resting, resting_sizes> resting_;
  std::deque<Chunk> chunks_;
  boost::intrusive::multiset<Chunk> free_;
  Chunk* spares_ = nullptr;
  MemoryUse use_;
  DevicePointer kept_alive_;  // while anything is in use
};

}  // namespace tensoryard::internal
