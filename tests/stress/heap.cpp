// It rests on malloc, which the sanitizers still watch. The forms for arrays and for large
// alignments are left as they are: each either comes here or is freed by its own kind.
#include "heap.hpp"

#include <atomic>
#include <cstdlib>
#include <new>
#include <utility>

namespace tensoryard::test::heap {
namespace {

thread_local constinit std::int64_t allocations_left = INT64_MAX;
thread_local constinit bool failure_lasts = false;
constinit std::atomic<std::int64_t> live = 0;

void* allocate(std::size_t bytes) {
  const std::int64_t left = allocations_left--;
  void* const block = left == 0 || (left < 0 && failure_lasts) ? nullptr : std::malloc(bytes);
  live.fetch_add(block != nullptr ? 1 : 0, std::memory_order_relaxed);
  return block;
}

void release(void* block) {
  live.fetch_sub(block != nullptr ? 1 : 0, std::memory_order_relaxed);
  std::free(block);
}

}  // namespace

void fail_after(std::int64_t left, bool lasts) {
  allocations_left = left;
  failure_lasts = lasts;
}

bool recover() { return std::exchange(allocations_left, INT64_MAX) < 0; }

std::int64_t blocks() { return live; }

}  // namespace tensoryard::test::heap

namespace heap = tensoryard::test::heap;

void* operator new(std::size_t bytes) {
  void* const block = heap::allocate(bytes);
  return block != nullptr ? block : throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return heap::allocate(bytes);
}
void operator delete(void* block) noexcept { heap::release(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { heap::release(block); }
