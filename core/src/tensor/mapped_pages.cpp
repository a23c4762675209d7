#include "tensor/mapped_pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <tensoryard/sdk/view.hpp>

#include "tensor/storage.hpp"

namespace tensoryard::internal {
namespace {

std::int64_t page_size() { return sysconf(_SC_PAGESIZE); }

/// Null unless the tensor has bytes in a file.
MappedPages* pages_of(const Tensor& tensor) {
  Storage& root = root_of(tensor);
  return root.origin == Storage::Origin::mapped && tensor.count() != 0
             ? static_cast<ForeignStorage&>(root).pages
             : nullptr;
}

}  // namespace

std::pair<std::int64_t, std::int64_t> MappedPages::widened(std::span<const std::byte> range,
                                                           std::int64_t unit) const {
  const auto start = reinterpret_cast<std::intptr_t>(file_.data());
  const auto first = reinterpret_cast<std::intptr_t>(range.data());
  return {std::max<std::int64_t>((first / unit * unit) - start, 0),
          std::min(sdk::round_up(first + std::ssize(range), unit) - start, std::ssize(file_))};
}

void MappedPages::evict(std::span<const std::byte> range) {
  // A fault maps a page's neighbours too, as far as its page table reaches.
  auto [first, end] = widened(range, page_size() * (page_size() / std::int64_t{sizeof(void*)}));
  const std::scoped_lock lock(mutex_);
  const auto drop = [&](std::int64_t from, std::int64_t to) {
    if (from < to) {
      madvise(at(from), to - from, MADV_DONTNEED);
    }
  };
  for (const auto& [stop, resume] : lent_) {
    drop(first, std::min(stop, end));
    first = std::max(first, resume);
  }
  drop(first, end);
}

void MappedPages::lend(std::span<const std::byte> range) {
  const auto [first, end] = widened(range, page_size());
  const std::scoped_lock lock(mutex_);
  if (std::int64_t& known = lent_[first]; known < end) {
    known = end;
    // This fails for more than the system could ever copy. The range can still be read then.
    mprotect(at(first), end - first, PROT_READ | PROT_WRITE);
  }
}

void evict_mapped_pages(const Tensor& contiguous) {
  if (MappedPages* const pages = pages_of(contiguous)) {
    const std::size_t bytes = byte_size(contiguous.dtype(), contiguous.count());
    pages->evict({sdk::View(raw(contiguous)).at(contiguous.offset()), bytes});
  }
}

void lend_mapped_pages(const Tensor& tensor) {
  if (MappedPages* const pages = pages_of(tensor)) {
    const Storage& storage = storage_of(tensor);
    pages->lend({static_cast<const std::byte*>(storage.buffer) + storage.byte_offset,
                 static_cast<std::size_t>(storage.bytes)});
  }
}

}  // namespace tensoryard::internal
