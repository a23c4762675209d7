#include "runtime/pool.hpp"

#include <bit>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace tensoryard::internal {
namespace {

constexpr std::int64_t smallest_buffer = std::int64_t{2} << 20;  // one huge page
constexpr std::int64_t largest_shared_buffer = std::int64_t{256} << 20;

/// Lets AddressSanitizer see the ends of tensors inside a host buffer.
void expose([[maybe_unused]] const Storage& storage, [[maybe_unused]] std::int64_t usable,
            [[maybe_unused]] std::int64_t capacity) {
#ifdef __SANITIZE_ADDRESS__
  const char* const first = static_cast<const char*>(storage.buffer) + storage.byte_offset;
  ASAN_UNPOISON_MEMORY_REGION(first, usable);
  ASAN_POISON_MEMORY_REGION(first + usable, capacity - usable);
#endif
}

}  // namespace

Storage& Pool::allocate(std::int64_t bytes, const DevicePointer& device) {
  const std::int64_t capacity = (bytes + source_.alignment - 1) & -source_.alignment;
  std::unique_lock lock(mutex_);
  Chunk* chunk = nullptr;
  if (Resting* const list = resting_list(capacity); list != nullptr && list->first != nullptr) {
    chunk = std::exchange(list->first, list->first->next);
    --list->count;
  }
  chunk = chunk != nullptr ? chunk : take_free(capacity);
  if (chunk == nullptr) {
    lock.unlock();
    const Buffer buffer = obtain(capacity);
    lock.lock();
    add(buffer);
    chunk = take_free(capacity);
  }
  if (use_.in_use == 0) {
    kept_alive_ = owning(device);
  }
  use_.in_use += chunk->capacity;
  use_.peak = std::max(use_.peak, use_.in_use);
  chunk->bytes = bytes;
  if (source_.is_host) {
    expose(*chunk, bytes, chunk->capacity);
  }
  return *chunk;
}

void Pool::release(Storage& storage) noexcept {
  auto& chunk = static_cast<Chunk&>(storage);
  if (source_.is_host) {
    expose(chunk, 0, chunk.capacity);
  }
  DevicePointer last_hold;  // outlives the lock
  const std::scoped_lock lock(mutex_);
  use_.in_use -= chunk.capacity;
  if (use_.in_use == 0) {
    last_hold = std::move(kept_alive_);
  }
  if (Resting* const list = resting_list(chunk.capacity);
      list != nullptr && list->count < resting_per_size) {
    chunk.next = std::exchange(list->first, &chunk);
    ++list->count;
  } else {
    make_free(chunk);
  }
}

void Pool::trim(bool may_wait) noexcept {
  while (Chunk* const chunk = detach_unused_buffer(may_wait)) {
    if (source_.is_host) {
      expose(*chunk, chunk->capacity, chunk->capacity);
    }
    source_.release(chunk->buffer, chunk->capacity, chunk->uses);
    const std::scoped_lock lock(mutex_);
    chunk->next = std::exchange(spares_, chunk);
  }
}

MemoryUse Pool::use() {
  const std::scoped_lock lock(mutex_);
  return use_;
}

Pool::Resting* Pool::resting_list(std::int64_t capacity) {
  const std::int64_t size =
      capacity >> std::countr_zero(static_cast<std::uint64_t>(source_.alignment));
  return size < resting_sizes ? &resting_[size] : nullptr;
}

Pool::Chunk* Pool::take_free(std::int64_t capacity) {
  const auto fit = free_.lower_bound(
      capacity, [](const Chunk& chunk, std::int64_t wanted) { return chunk.capacity < wanted; });
  if (fit == free_.end()) {
    return nullptr;
  }
  Chunk& chunk = *fit;
  Chunk* const rest = chunk.capacity > capacity ? &spare() : nullptr;
  free_.erase(fit);
  if (rest != nullptr) {
    rest->buffer = chunk.buffer;
    rest->byte_offset = chunk.byte_offset + capacity;
    rest->capacity = std::exchange(chunk.capacity, capacity) - capacity;
    rest->uses = chunk.uses;
    rest->before = &chunk;
    rest->after = std::exchange(chunk.after, rest);
    if (rest->after != nullptr) {
      rest->after->before = rest;
    }
    free_.insert(*rest);
  }
  return &chunk;
}

// Unused buffers go first: they are too small, and keeping them would let a rising series of sizes
// pile up. New buffers double the pool, so that there are few, unless memory is short.
Pool::Buffer Pool::obtain(std::int64_t capacity) {
  trim(false);
  const std::int64_t shared = std::clamp(use().reserved, smallest_buffer, largest_shared_buffer);
  std::int64_t bytes = sdk::round_up(std::max(capacity, shared), smallest_buffer);
  bytes = std::max(capacity, std::min(bytes, source_.largest & -source_.alignment));
  try {
    return {source_.allocate(bytes), bytes};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) {
      throw;
    }
  }
  trim(true);
  return {source_.allocate(capacity), capacity};
}

void Pool::add(Buffer buffer) {
  Chunk& chunk = spare();
  chunk.buffer = buffer.handle;
  chunk.byte_offset = 0;
  chunk.capacity = buffer.bytes;
  chunk.before = chunk.after = nullptr;
  free_.insert(chunk);
  use_.reserved += buffer.bytes;
}

void Pool::make_free(Chunk& chunk) {
  if (chunk.after != nullptr && chunk.after->is_linked()) {
    free_.erase(free_.iterator_to(*chunk.after));
    absorb_next(chunk);
  }
  Chunk* joined = &chunk;
  if (chunk.before != nullptr && chunk.before->is_linked()) {
    joined = chunk.before;
    free_.erase(free_.iterator_to(*joined));
    absorb_next(*joined);
  }
  free_.insert(*joined);
}

void Pool::absorb_next(Chunk& chunk) {
  Chunk& absorbed = *chunk.after;
  chunk.capacity += absorbed.capacity;
  merge(chunk.uses, absorbed.uses);
  chunk.after = absorbed.after;
  if (chunk.after != nullptr) {
    chunk.after->before = &chunk;
  }
  absorbed.next = std::exchange(spares_, &absorbed);
}

Pool::Chunk& Pool::spare() {
  return spares_ != nullptr ? *std::exchange(spares_, spares_->next) : chunks_.emplace_back();
}

Pool::Chunk* Pool::detach_unused_buffer(bool may_wait) {
  const std::scoped_lock lock(mutex_);
  for (Resting& list : resting_) {
    for (; list.count > 0; --list.count) {
      make_free(*std::exchange(list.first, list.first->next));
    }
  }
  const auto unused = std::ranges::find_if(free_, [&](const Chunk& chunk) {
    return chunk.before == nullptr && chunk.after == nullptr &&
           (may_wait || std::ranges::all_of(chunk.uses, &Use::has_ended));
  });
  if (unused == free_.end()) {
    return nullptr;
  }
  Chunk& chunk = *unused;
  free_.erase(unused);
  use_.reserved -= chunk.capacity;
  return &chunk;
}

}  // namespace tensoryard::internal
