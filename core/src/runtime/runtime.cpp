// Starting a runtime, and picking its devices.
#include <charconv>
#include <ranges>

#include "runtime/config.hpp"
#include "runtime/runtime_state.hpp"

namespace tensoryard {
namespace internal {
namespace {

struct DeviceName {
  std::string kind;
  std::optional<int> index;
};

/// A name with a malformed index is all kind, and so unknown.
DeviceName parse_device(std::string_view name) {
  const std::size_t colon = name.find(':');
  int index = -1;
  if (colon == std::string_view::npos ||
      std::from_chars(name.data() + colon + 1, name.end(), index).ptr != name.end() || index < 0) {
    return {std::string(name), std::nullopt};
  }
  return {std::string(name.substr(0, colon)), index};
}

Backend* backend_of_kind(RuntimeState& runtime, std::string_view kind) {
  const auto found = std::ranges::find(runtime.backends, kind, &Backend::kind);
  return found != runtime.backends.end() ? &*found : nullptr;
}

/// The names that a config may use: all that were found, and all that may be absent.
std::vector<std::string> known_names(const RuntimeState& runtime) {
  std::vector<std::string> names = split(TY_SHIPPED_PLUGINS);
  names.append_range(runtime.config.optional);
  std::ranges::transform(runtime.plugins, std::back_inserter(names), &PluginInfo::name);
  std::ranges::transform(runtime.backends, std::back_inserter(names), &Backend::kind);
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

/// Says why `name` is not a loaded plugin; empty if it is.
std::string why_not_loaded(const RuntimeState& runtime, const std::string& name) {
  const auto plugin = std::ranges::find(runtime.plugins, name, &PluginInfo::name);
  if (plugin != runtime.plugins.end()) {
    return plugin->refusal.empty()
               ? ""
               : fmt::format("the plugin '{}' was refused: {}", name, plugin->refusal);
  }
  const std::vector<std::string> known = known_names(runtime);
  return std::ranges::contains(known, name)
             ? fmt::format("the plugin '{}' is not installed", name)
             : fmt::format("unknown backend '{}'; {}", name,
                           suggestion(name, {known.begin(), known.end()}));
}

DeviceState& start_device(RuntimeState& runtime, std::string_view name) {
  const auto [kind, index] = parse_device(normalized(name));
  if (kind == "cpu" && index.value_or(0) == 0) {
    return runtime.host;
  }
  if (Backend* const backend = backend_of_kind(runtime, kind)) {
    return backend->start(index);
  }
  const std::string reason = why_not_loaded(runtime, kind);
  fail(ErrorCode::device, "there is no device '{}'{}{}", name, reason.empty() ? "" : ": ", reason);
}

void check_names(const RuntimeState& runtime) {
  const Config& config = runtime.config;
  const std::vector<std::string> known = known_names(runtime);
  const auto check = [&](std::string_view key, const std::string& entry) {
    if (const std::string kind = parse_device(entry).kind; !std::ranges::contains(known, kind)) {
      fail(ErrorCode::config, "{}: {}", origin_of(config, fmt::format("{}.{}", key, entry)),
           why_not_loaded(runtime, kind));
    }
  };
  for (const auto& [key, entries] : {std::pair{"devices", &config.devices},
                                     {"require", &config.require},
                                     {"disable", &config.disable}}) {
    std::ranges::for_each(*entries, std::bind_front(check, key));
  }
  for (const auto& [plugin, settings] : config.backend) {
    check("backend", plugin);
  }
  for (const Route& route : config.routes) {
    check("route", route.backend);
    // A plugin that is absent might have brought the op or the dtype.
    const auto look_up = [&](const std::string& key, const std::string& name, auto find) {
      try {
        if (!name.empty() && why_not_loaded(runtime, route.backend).empty()) {
          find(name);
        }
      } catch (const Error& error) {
        fail(ErrorCode::config, "{}: {}", origin_of(config, key + name), error.what());
      }
    };
    look_up("route.op.", route.op, find_op);
    look_up("route.dtype.", route.dtype, dtype_named);
  }
}

void check_required(RuntimeState& runtime) {
  for (const std::string& entry : runtime.config.require) {
    const std::string kind = parse_device(entry).kind;
    std::string reason;
    try {
      if (backend_of_kind(runtime, kind) != nullptr) {
        start_device(runtime, entry);
      } else {
        reason = why_not_loaded(runtime, kind);
      }
    } catch (const Error& error) {
      reason = error.what();
    }
    if (!reason.empty()) {
      fail(ErrorCode::plugin, "{}: '{}' is required, but {}",
           origin_of(runtime.config, "require." + entry), entry, reason);
    }
  }
}

std::shared_ptr<RuntimeState> start(Config config) {
  auto runtime = std::make_shared<RuntimeState>(settled(std::move(config)));
  load_plugins(*runtime);
  runtime->backends.sort(
      [](const Backend& a, const Backend& b) { return a.priority() > b.priority(); });
  check_names(*runtime);
  check_required(*runtime);
  return runtime;
}

DeviceState& start_default_device(RuntimeState& runtime) {
  std::vector<std::string> wanted = runtime.config.devices;
  if (wanted.empty()) {
    std::ranges::transform(runtime.backends, std::back_inserter(wanted), &Backend::kind);
    wanted.emplace_back("cpu");
  }
  std::vector<std::string> reasons;
  for (const std::string& name : wanted) {
    try {
      return start_device(runtime, name);
    } catch (const Error& error) {
      reasons.emplace_back(error.what());
    }
  }
  fail(ErrorCode::device, "none of the config's devices works: {}",
       fmt::format("{}", fmt::join(reasons, "; ")));
}

}  // namespace
}  // namespace internal

using namespace internal;

Runtime::Runtime() : Runtime(minding_heap([] { return Config::from_environment(); })) {}

Runtime::Runtime(Config config) : state_(minding_heap([&] { return start(std::move(config)); })) {}

Device Runtime::default_device() const {
  return minding_heap([&] { return Access::device({state_, &start_default_device(*state_)}); });
}

Device Runtime::device(std::string_view name) const {
  return minding_heap([&] { return Access::device({state_, &start_device(*state_, name)}); });
}

Device Runtime::cpu() const { return Access::device({state_, &state_->host}); }

File Runtime::open(const std::filesystem::path& path) const {
  return minding_heap([&] { return File(path, cpu()); });
}

const Config& Runtime::config() const { return state_->config; }

std::vector<PluginInfo> Runtime::plugins() const { return state_->plugins; }

std::vector<KernelInfo> Runtime::kernels() const { return state_->kernels.list(); }

std::vector<DeviceInfo> Runtime::devices() const {
  std::vector<DeviceInfo> all;
  for (Backend& backend : state_->backends) {
    all.append_range(backend.list() | std::views::as_rvalue);
  }
  for (DeviceInfo& device : all) {
    const DeviceInfo& first = *std::ranges::find(all, device.uuid, &DeviceInfo::uuid);
    device.same_as = device.uuid.empty() || &first == &device ? "" : first.name;
  }
  all.push_back({.name = "cpu",
                 .description = fmt::format("host, {} thread{}", config().threads,
                                            config().threads == 1 ? "" : "s"),
                 .memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)});
  return all;
}

std::int64_t Runtime::count(Step step) const {
  return state_->step_counts.at(static_cast<std::size_t>(step));
}

}  // namespace tensoryard
