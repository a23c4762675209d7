// What `profile` keeps.
#pragma once

#include <chrono>
#include <tensoryard/profile.hpp>

#include "dispatch/context.hpp"

namespace tensoryard::internal {

class DeviceState;

class Profiler {
 public:
  /// Runs `queue`, and waits for the work that it puts on the device.
  void time(DeviceState& device, Label label, const std::function<void()>& queue);

  Profile profile;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace tensoryard::internal
