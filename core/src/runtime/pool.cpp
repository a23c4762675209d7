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
  Lock lock(mutex_);
  Resting* const list = resting_list(capacity);
  Chunk* chunk = list != nullptr && list->count > 0 ? &list->pop() : take_free(capacity);
  chunk = chunk != nullptr ? chunk : &make_room(capacity, lock);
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
  for (Use& use : chunk.uses) {  // nothing will read these values again
    use.last_write = 0;
  }
  DevicePointer last_hold;  // outlives the lock
  const std::scoped_lock lock(mutex_);
  use_.in_use -= chunk.capacity;
  if (use_.in_use == 0) {
    last_hold = std::move(kept_alive_);
  }
  if (Resting* const list = resting_list(chunk.capacity);
      list != nullptr && list->count < resting_per_size) {
    list->push(chunk);
  } else {
    make_free(chunk);
  }
}

void Pool::trim() noexcept {
  scheduler_.finish_cleanups();  // these hold memory too
  forget_dropped_streams();
  const std::scoped_lock turn(trimming_);
  Lock lock(mutex_);
  join_resting();
  release_unused_buffers(true, lock);
}

void Pool::forget_dropped_streams() {
  const auto forget = [](Chunk& chunk) {
    const auto is_over = [](const Use& use) { return use.stream->is_sealed && use.has_ended(); };
    chunk.uses.erase(std::ranges::remove_if(chunk.uses, is_over).begin(), chunk.uses.end());
  };
  const std::scoped_lock lock(mutex_);
  std::ranges::for_each(free_, forget);
  for (const Resting& list : resting_) {
    for (Chunk* chunk = list.first; chunk != nullptr; chunk = chunk->next) {
      forget(*chunk);
    }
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
  Chunk* const rest = chunk.capacity > capacity ? &next_spare() : nullptr;
  if (rest != nullptr) {
    rest->uses = chunk.uses;  // the last step that may fail
    spares_ = rest->next;
  }
  free_.erase(fit);
  if (rest != nullptr) {
    rest->buffer = chunk.buffer;
    rest->byte_offset = chunk.byte_offset + capacity;
    rest->capacity = std::exchange(chunk.capacity, capacity) - capacity;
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
[[gnu::noinline]] Pool::Chunk& Pool::make_room(std::int64_t capacity, Lock& lock) {
  join_resting();
  if (Chunk* const joined = take_free(capacity)) {
    return *joined;
  }
  release_unused_buffers(false, lock);
  const std::int64_t shared = std::clamp(use_.reserved, smallest_buffer, largest_shared_buffer);
  const std::int64_t bytes = sdk::round_up(std::max(capacity, shared), smallest_buffer);
  try {
    grow(std::max(capacity, std::min(bytes, source_.largest & -source_.alignment)), lock);
    return *take_free(capacity);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) {
      throw;
    }
  }
  lock.unlock();
  trim();
  lock.lock();
  if (Chunk* const freed = take_free(capacity)) {
    return *freed;
  }
  grow(capacity, lock);
  return *take_free(capacity);
}

void Pool::grow(std::int64_t bytes, Lock& lock) {
  Chunk& chunk = next_spare();
  spares_ = chunk.next;
  lock.unlock();
  try {
    chunk.buffer = source_.allocate(bytes);
  } catch (...) {
    lock.lock();
    chunk.next = std::exchange(spares_, &chunk);
    throw;
  }
  lock.lock();
  chunk.byte_offset = 0;
  chunk.capacity = bytes;
  chunk.before = chunk.after = nullptr;
  free_.insert(chunk);
  use_.reserved += bytes;
}

void Pool::join_resting() noexcept {
  for (Resting& list : resting_) {
    for (Resting taken = std::exchange(list, {}); taken.count > 0;) {
      make_free(taken.pop());
    }
  }
}

void Pool::release_unused_buffers(bool may_wait, Lock& lock) noexcept {
  const auto is_unused = [&](const Chunk& chunk) {
    return chunk.before == nullptr && chunk.after == nullptr &&
           (may_wait || std::ranges::all_of(chunk.uses, &Use::has_ended));
  };
  for (auto unused = free_.end();
       (unused = std::ranges::find_if(free_, is_unused)) != free_.end();) {
    Chunk& chunk = *unused;
    free_.erase(unused);
    lock.unlock();
    if (!scheduler_.drain(chunk.uses)) {
      lock.lock();
      free_.insert(chunk);
      return;
    }
    if (source_.is_host) {
      expose(chunk, chunk.capacity, chunk.capacity);
    }
    chunk.uses.clear();
    source_.release(chunk.buffer, chunk.capacity);
    lock.lock();
    use_.reserved -= chunk.capacity;
    chunk.next = std::exchange(spares_, &chunk);
  }
}

void Pool::make_free(Chunk& chunk) noexcept {
  const auto is_free = [](const Chunk* other) { return other != nullptr && other->is_linked(); };
  try {
    for (const Chunk* other : {chunk.before, chunk.after}) {
      if (is_free(other)) {
        merge(chunk.uses, {other->uses.data(), other->uses.size()});
      }
    }
  } catch (const std::bad_alloc&) {
    resting_[0].push(chunk);
    return;
  }
  if (is_free(chunk.after)) {
    free_.erase(free_.iterator_to(*chunk.after));
    absorb_next(chunk);
  }
  Chunk* joined = &chunk;
  if (is_free(chunk.before)) {
    joined = chunk.before;
    free_.erase(free_.iterator_to(*joined));
    joined->uses = std::move(chunk.uses);
    absorb_next(*joined);
  }
  free_.insert(*joined);
}

void Pool::absorb_next(Chunk& chunk) {
  Chunk& absorbed = *chunk.after;
  chunk.capacity += absorbed.capacity;
  chunk.after = absorbed.after;
  if (chunk.after != nullptr) {
    chunk.after->before = &chunk;
  }
  absorbed.uses.clear();
  absorbed.next = std::exchange(spares_, &absorbed);
}

/// It stays in the list of spares.
Pool::Chunk& Pool::next_spare() {
  spares_ = spares_ != nullptr ? spares_ : &chunks_.emplace_back();
  return *spares_;
}

}  // namespace tensoryard::internal
