// Where the time goes.
#pragma once

#include <functional>
#include <tensoryard/config.hpp>

namespace tensoryard {

/// One kernel, or one copy between devices.
struct Timing {
  std::string op;
  std::string kernel;
  std::string device;
  std::optional<Step> step;  ///< the routing step that it is part of, if any
  std::string step_for;      ///< the op that took that step
  double start = 0;          ///< in seconds, from the profile's
  double seconds = 0;
};

struct TY_API Profile {
  std::vector<Timing> timings;

  /// Calls and time for each op, kernel and step, the longest first.
  [[nodiscard]] std::string table() const;
  /// In the JSON trace format that Perfetto opens, with a track for each device.
  [[nodiscard]] std::string trace() const;
};

/// Times the calls and replays that `work` makes on this thread. It waits for each kernel, so on
/// an accelerator each time includes a launch and a wait, and nothing overlaps.
TY_API Profile profile(const std::function<void()>& work);

}  // namespace tensoryard
