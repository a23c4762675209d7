// A Vulkan layer that makes any driver as hard to please as the specification allows: a discrete
// GPU with low limits, memory that the host cannot see, and commands that run in reverse between
// barriers. The validation layer sits above it, and so holds the plugin to those limits.
//
// Synchronization validation cannot see what a shader reaches by address. The reversal does: with a
// barrier missing, results are wrong.
#pragma once

#include <atomic>
#include <cstdint>

namespace tensoryard::strict {

struct Control {
  // Read when a device is listed or opened.
  std::uint32_t minor_version = 3;
  bool has_f64 = true;
  bool has_i64 = true;
  std::uint8_t uuid_byte = 0;  ///< if not 0, all of the UUID

  std::atomic<std::int64_t> largest_allocation = INT64_MAX;
  std::atomic<bool> refuses_submissions = false;
  std::atomic<bool> next_poll_is_stale = false;  ///< it finds that nothing has ended
  std::atomic<bool> is_lost = false;
  std::atomic<bool> drops_barriers = false;

  std::atomic<int> barriers = 0, submissions = 0, pipelines = 0, allocations = 0;
  std::atomic<int> dispatches = 0;  ///< as they are recorded
};

__attribute__((visibility("default"))) Control& control();

}  // namespace tensoryard::strict
