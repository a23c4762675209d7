// One kind of device. Its driver is asked when first needed, and each device starts on first use.
#pragma once

#include <tensoryard/runtime.hpp>

#include "runtime/device_state.hpp"

namespace tensoryard::internal {

class Backend {
 public:
  /// Throws if the table is malformed.
  Backend(RuntimeState& runtime, std::string plugin, const TyBackend& table);
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() = default;

  [[nodiscard]] const std::string& kind() const { return kind_; }
  [[nodiscard]] const std::string& plugin() const { return plugin_; }
  [[nodiscard]] int priority() const { return table_.priority; }

  std::vector<DeviceInfo> list();
  /// With no index, the first device that works and is not software.
  DeviceState& start(std::optional<int> index);

 private:
  struct Slot {
    TyDeviceInfo info{.size = sizeof(TyDeviceInfo)};
    bool is_described = false;
    std::unique_ptr<DeviceState> device;
    std::optional<Error> failure;
  };

  void probe();
  DeviceState* try_start(int index);
  /// Keeps a step's failure, and tries again only after a lack of memory, which may pass.
  void attempt(std::optional<Error>& failure, const std::function<void()>& step) const;

  RuntimeState& runtime_;
  std::string plugin_;
  std::string kind_;
  TyBackend table_;
  std::mutex mutex_;
  std::vector<Slot> slots_;
  std::optional<Error> absence_;
};

}  // namespace tensoryard::internal
