// Uploads through a ring of pinned slabs. The app's memory is free on return, and the host fills
// one slab while the device reads the one before.
#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <mutex>
#include <span>

#include "runtime/driver.hpp"

namespace tensoryard::cuda {

class Staging {
 public:
  void upload(std::span<const std::byte> source, std::byte* target, cudaStream_t stream) {
    const std::scoped_lock lock(mutex_);
    for (std::size_t done = 0; done < source.size(); done += slab_bytes) {
      const std::size_t bytes = std::min(slab_bytes, source.size() - done);
      Slab& slab = next_slab();
      std::memcpy(slab.memory.get(), &source[done], bytes);
      check(
          cudaMemcpyAsync(target + done, slab.memory.get(), bytes, cudaMemcpyHostToDevice, stream),
          "upload");
      slab.last_use = mark(stream);
    }
  }

 private:
  static constexpr std::size_t slab_bytes = std::size_t{1} << 20;
  static constexpr std::size_t most_slabs = 64;

  struct Slab {
    Pinned memory;
    Event last_use;
  };

  /// The host waits only when it is a whole ring ahead of the device.
  Slab& next_slab() {
    const bool is_oldest_free = !ring_.empty() && is_done(ring_.front().last_use.get());
    if (!is_oldest_free && ring_.size() < most_slabs) {
      return ring_.emplace_back(Slab{pin(slab_bytes)});
    }
    if (!is_oldest_free) {
      check(cudaEventSynchronize(ring_.front().last_use.get()), "finish an upload");
    }
    ring_.push_back(std::move(ring_.front()));
    ring_.pop_front();
    return ring_.back();
  }

  std::mutex mutex_;
  std::deque<Slab> ring_;  // the least recently used comes first
};

}  // namespace tensoryard::cuda
