// The routes found so far on one device. Reading takes no lock.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <tensoryard/dtype.hpp>
#include <vector>

namespace tensoryard::internal {

struct Kernel;

/// One way to run a call: a row, and the dtypes to bring the operands to.
struct Plan {
  const Kernel* kernel;
  std::vector<std::optional<Dtype>> targets;  ///< none for an operand whose dtype stays
  Dtype working;
  Dtype result;
  int cost = 0;  ///< 0 if the row takes the call as it is
};

/// Cheapest first.
using Plans = std::vector<Plan>;

/// All that planning depends on: the op, its options, and each tensor's dtype and layout class.
using Signature = std::array<std::uint64_t, 4>;

class PlanCache {
 public:
  PlanCache() = default;
  ~PlanCache() {
    for (const std::atomic<const Entry*>& slot : slots_) {
      delete slot.load();
    }
  }
  PlanCache(const PlanCache&) = delete;
  PlanCache& operator=(const PlanCache&) = delete;

  /// The plans for `signature`, from `make` the first time. Null if there is no room: entries are
  /// never evicted, which is what lets readers go without a lock.
  template <class Make>
  const Plans* find(const Signature& signature, Make make) {
    const std::uint64_t hash =
        (signature[0] * 0x9e3779b97f4a7c15) + (signature[1] * 0xc2b2ae3d27d4eb4f) +
        (signature[2] * 0x165667b19e3779f9) + (signature[3] * 0xd6e8feb86659fd93);
    for (std::size_t probe = 0; probe < 16; ++probe) {
      std::atomic<const Entry*>& slot = slots_[((hash >> 52) + probe) % slots_.size()];
      const Entry* entry = slot.load(std::memory_order_acquire);
      if (entry == nullptr) [[unlikely]] {
        auto made = std::make_unique<const Entry>(Entry{signature, make()});
        if (slot.compare_exchange_strong(entry, made.get(), std::memory_order_acq_rel)) {
          entry = made.release();
        }
      }
      const Signature& key = entry->signature;
      if (key[0] == signature[0] && key[1] == signature[1] && key[2] == signature[2] &&
          key[3] == signature[3]) {
        return &entry->plans;
      }
    }
    return nullptr;
  }

 private:
  struct Entry {
    Signature signature;
    Plans plans;
  };

  std::array<std::atomic<const Entry*>, 4096> slots_{};
};

}  // namespace tensoryard::internal
