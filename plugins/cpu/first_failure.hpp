#pragma once

#include <atomic>
#include <optional>
#include <tensoryard/sdk/call.hpp>

namespace tensoryard::cpu {

/// Calls attempt(index) for the indices below `count` on all threads, and gives the lowest for
/// which it returns false. So an error names the same place at any thread count.
std::optional<int64_t> first_failure(const sdk::Call& call, int64_t count, int64_t grain,
                                     auto attempt) {
  std::atomic<int64_t> lowest = count;
  call.parallel_ranges(count, grain, [&](int64_t index, int64_t end, int /*worker*/) {
    while (index < end && attempt(index)) {
      ++index;
    }
    for (int64_t known = lowest;
         index < std::min(known, end) && !lowest.compare_exchange_weak(known, index);) {
    }
  });
  return lowest < count ? std::optional<int64_t>(lowest) : std::nullopt;
}

}  // namespace tensoryard::cpu
