#include "commands/commands.hpp"
#include "commands/output.hpp"

namespace tensoryard::cli {

std::vector<Device> Request::devices_in(const Runtime& runtime) const {
  if (!device.empty()) {
    return {runtime.device(device)};
  }
  std::vector<Device> started;
  for (const DeviceInfo& info : runtime.devices()) {
    try {
      started.push_back(runtime.device(info.name));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the runtime keeps the reason
    }
  }
  return started;
}

void list_devices(const Request& request) {
  const Runtime runtime = request.runtime();
  std::ignore = request.devices_in(runtime);  // starting them brings out those that fail
  std::string chosen;
  std::exception_ptr no_default;
  try {
    chosen = request.device_in(runtime).name();
  } catch (const Error&) {
    no_default = std::current_exception();  // the list says why, so it comes first
  }

  Json json{{"plugins", Json::array()}, {"devices", Json::array()}};
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  std::vector<Words> plugins{{"PLUGIN", "FILE", "STATE"}};
  for (const PluginInfo& plugin : runtime.plugins()) {
    plugins.push_back({plugin.name, plugin.path.string(),
                       plugin.refusal.empty() ? "loaded" : "refused: " + plugin.refusal});
    json["plugins"].push_back({{"name", plugin.name},
                               {"path", plugin.path.string()},
                               {"refusal", or_null(plugin.refusal)}});
  }
  std::vector<Words> devices{{"DEVICE", "DESCRIPTION", "MEMORY", "STATE"}};
  for (const DeviceInfo& device : runtime.devices()) {
    const std::string state = device.name == chosen
                                  ? "default"
                                  : (device.is_software ? "ready; runs in software" : "ready");
    const std::string twin =
        device.same_as.empty() ? "" : "; the same hardware as " + device.same_as;
    devices.push_back({device.name, device.description + twin,
                       device.memory > 0 ? size_text(device.memory) : "",
                       device.refusal.empty() ? state : "unavailable: " + device.refusal});
    json["devices"].push_back({{"name", device.name},
                               {"description", device.description},
                               {"memory", device.memory},
                               {"uuid", or_null(device.uuid)},
                               {"same_as", or_null(device.same_as)},
                               {"software", device.is_software},
                               {"default", device.name == chosen},
                               {"refusal", or_null(device.refusal)}});
  }
  if (request.as_json) {
    print_json(json);
  } else {
    print_table(plugins);
    fmt::print("\n");
    print_table(devices);
  }
  if (no_default) {
    std::rethrow_exception(no_default);
  }
}

}  // namespace tensoryard::cli
