// The memory used since the last barrier. Work needs another only if it conflicts with that.
#pragma once

#include <algorithm>
#include <vector>

#include "runtime/dispatch.hpp"

namespace tensoryard::vulkan {

class Hazards {
 public:
  /// Notes the uses. If it returns true, a barrier must come before them.
  bool add(std::span<const Range> read, std::span<const Range> written) {
    const bool conflicts = meet(read, written_) || meet(written, written_) || meet(written, read_);
    if (conflicts) {
      clear();
    }
    read_.insert(read_.end(), read.begin(), read.end());
    written_.insert(written_.end(), written.begin(), written.end());
    return conflicts;
  }

  void clear() {
    read_.clear();
    written_.clear();
  }

 private:
  static bool meet(std::span<const Range> some, std::span<const Range> others) {
    return std::ranges::any_of(some, [&](Range one) {
      return std::ranges::any_of(
          others, [&](Range other) { return one.first < other.end && other.first < one.end; });
    });
  }

  std::vector<Range> read_, written_;
};

}  // namespace tensoryard::vulkan
