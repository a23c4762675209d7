// The pages of a mapped file, which is private to the process and starts out read-only.
#pragma once

#include <map>
#include <mutex>
#include <tensoryard/tensor.hpp>

namespace tensoryard::internal {

class MappedPages {
 public:
  explicit MappedPages(std::span<const std::byte> file) : file_(file) {}

  /// Lets the system take back the pages round a range, unless they may have been written.
  void evict(std::span<const std::byte> range);
  /// Makes a range writable, in the process alone.
  void lend(std::span<const std::byte> range);

 private:
  /// The offsets of a range's ends, widened to addresses that are multiples of `unit`.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> widened(std::span<const std::byte> range,
                                                              std::int64_t unit) const;
  [[nodiscard]] void* at(std::int64_t offset) const {
    return const_cast<std::byte*>(file_.data()) + offset;
  }

  std::span<const std::byte> file_;
  std::mutex mutex_;
  std::map<std::int64_t, std::int64_t> lent_;  // the end for each start
};

/// These two do nothing unless the tensor is part of a file. The first takes only what it covers.
void evict_mapped_pages(const Tensor& contiguous);
/// For a borrower that may ignore that the tensor is read-only, as PyTorch does.
void lend_mapped_pages(const Tensor& tensor);

}  // namespace tensoryard::internal
