// What the tests share with the test plugin.
#pragma once

#include <tensoryard/plugin.h>

#include <atomic>
#include <cstdint>
#include <string>

namespace late {

/// What it takes as the app's native stream.
struct Counts {
  int waits = 0;    ///< by the host
  int kernels = 0;  ///< given to the stream, to queue or to record
  int graphs = 0;   ///< made and not yet released
  int graph_runs = 0;
};

/// Makes the backend's functions fail. The setting `sabotage` gives its address.
struct Sabotage {
  [[nodiscard]] std::string address() const {
    return std::to_string(reinterpret_cast<std::uintptr_t>(this));
  }

  std::atomic<std::int64_t> calls_left = INT64_MAX;  ///< before the one that fails
  TyStatus status = TY_NO_MEMORY;  ///< a device that is lost stays so, and runs nothing more
  bool only_allocations = false;   ///< they then all fail from there on
  std::atomic<int> objects = 0;    ///< devices, buffers, streams and graphs that are not yet gone
};

/// Turns an address into a handle and back. No process can read the handle as an address.
inline void* flipped(void* pointer) {
  const auto bits = reinterpret_cast<std::uintptr_t>(pointer) ^ (std::uintptr_t{1} << 62);
  return reinterpret_cast<void*>(bits);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace late
