// Finding and loading plugins.
#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>

#include "dispatch/additions.hpp"
#include "runtime/config.hpp"
#include "runtime/runtime_state.hpp"

namespace tensoryard::internal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view file_prefix = "libtensoryard_";

/// A plugin's struct in the size that this core knows: cut short, or filled up with zeros.
template <class Struct>
Struct resized(const Struct* given) {
  Struct known{};
  if (given == nullptr) {
    fail(ErrorCode::plugin, "it gave a null pointer for a struct");
  }
  std::memcpy(&known, given, std::min(sdk::load<std::size_t>(given), sizeof known));
  return known;
}

fs::path this_binary() { return fs::weakly_canonical(boost::dll::this_line_location()); }

std::vector<fs::path> search_path(const Config& config) {
  std::vector<fs::path> folders = config.plugin_paths;
  const fs::path own = this_binary().parent_path() / "tensoryard";
  if (std::error_code ignored; built_in_plugins().empty() || fs::is_directory(own, ignored)) {
    folders.push_back(own);
  }
  return folders;
}

std::vector<PluginInfo> plugins_in(const fs::path& folder, const Log& log) {
  std::vector<PluginInfo> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string stem = entry->path().stem().string();
    if (stem.starts_with(file_prefix) && entry->path().extension() == ".so") {
      found.push_back(
          {.name = stem.substr(file_prefix.size()), .path = fs::absolute(entry->path())});
    }
  }
  if (error) {
    log.write(LogLevel::warn,
              fmt::format("cannot look for plugins in {}: {}", folder.string(), error.message()));
  }
  std::ranges::sort(found, {}, &PluginInfo::name);
  return found;
}

const TyPlugin* open_library(const PluginInfo& info) {
  // Never unloaded: drivers leave threads and exit handlers behind that point into a plugin.
  const auto mode =
      boost::dll::load_mode::rtld_now | static_cast<boost::dll::load_mode::type>(RTLD_NODELETE);
  boost::dll::shared_library library;
  try {
    library.load(info.path, mode);
  } catch (const std::system_error& error) {
    fail(ErrorCode::plugin, "{}", error.what());
  }
  if (!library.has("tensoryard_plugin")) {
    fail(ErrorCode::plugin, "it does not export tensoryard_plugin");
  }
  return library.get<const TyPlugin*()>("tensoryard_plugin")();
}

TyPlugin open_plugin(const PluginInfo& info) {
  const TyPlugin plugin = resized(info.linked != nullptr ? info.linked : open_library(info));
  if (plugin.abi_version != TY_ABI_VERSION) {
    fail(ErrorCode::plugin, "it is built for ABI version {}, and this library has version {}",
         plugin.abi_version, TY_ABI_VERSION);
  }
  if (plugin.start == nullptr || plugin.name == nullptr || plugin.name != info.name ||
      !is_plain_name(info.name)) {
    fail(ErrorCode::plugin, "it must have a `start`, and the lower-case name that its file has");
  }
  return plugin;
}

/// The value of each of the plugin's settings. A wrong one is the config's fault, not the plugin's.
std::vector<std::string> settings_for(const TyPlugin& plugin, const Config& config) {
  const std::span declared(plugin.settings, std::max(0, plugin.setting_count));
  std::vector<std::string> values;
  std::vector<std::string_view> names;
  for (const TySetting& setting : declared) {
    values.emplace_back(setting.default_value != nullptr ? setting.default_value : "");
    names.emplace_back(setting.name != nullptr ? setting.name : "");
  }
  const auto section = config.backend.find(plugin.name);
  if (section == config.backend.end()) {
    return values;
  }
  for (const auto& [key, value] : section->second) {
    const std::string entry = fmt::format("backend.{}.{}", plugin.name, key);
    const std::size_t index = std::ranges::find(names, key) - names.begin();
    if (index == names.size()) {
      fail(ErrorCode::config, "{}: unknown key '{}'; {}", origin_of(config, entry), entry,
           suggestion(key, names));
    }
    values[index] = value;
    if (const char* const listed = declared[index].choices) {
      const std::vector<std::string> choices = split(listed);
      values[index] = normalized(value);
      if (!std::ranges::contains(choices, values[index])) {
        fail(ErrorCode::config, "{}: {} is '{}'; {}", origin_of(config, entry), entry, value,
             suggestion(value, {choices.begin(), choices.end()}));
      }
    }
  }
  return values;
}

/// Takes what one plugin adds. No exception may pass through the plugin, so the first is kept.
class Registration : public TyRegistrar {
 public:
  Registration(RuntimeState& runtime, std::string plugin, const char* const* settings)
      : TyRegistrar{sizeof(TyRegistrar), settings,     add<TyKernel>,           add<TyBackend>,
                    add<TyPacking>,      add<TyNewOp>, add<TyNewDtype, TyDtype>},
        runtime_(runtime),
        plugin_(std::move(plugin)) {}

  void finish() const {
    if (failure_) {
      std::rethrow_exception(failure_);
    }
    runtime_.kernels.check_packings();
  }

 private:
  template <class Struct, class Answer = void>
  static Answer add(TyRegistrar* registrar, const Struct* given) {
    auto& self = static_cast<Registration&>(*registrar);
    try {
      return self.take(resized(given));
    } catch (...) {
      self.failure_ = self.failure_ ? self.failure_ : std::current_exception();
      return Answer();
    }
  }

  static void take(const TyNewOp& op) { internal::add_op(op); }
  static TyDtype take(const TyNewDtype& dtype) {
    return static_cast<TyDtype>(internal::add_dtype(dtype));
  }
  void take(const TyKernel& kernel) { runtime_.kernels.add(plugin_, kernel); }
  void take(const TyPacking& packing) { runtime_.kernels.add(packing); }
  void take(const TyBackend& table) {
    const std::string& kind = runtime_.backends.emplace_back(runtime_, plugin_, table).kind();
    if (kind == "cpu" || std::ranges::count(runtime_.backends, kind, &Backend::kind) > 1) {
      fail(ErrorCode::plugin, "the device kind '{}' is taken", kind);
    }
  }

  RuntimeState& runtime_;
  std::string plugin_;
  std::exception_ptr failure_;
};

/// Adds all of a plugin or none of it.
void start_plugin(RuntimeState& runtime, const PluginInfo& info) {
  const TyPlugin plugin = open_plugin(info);
  const std::vector<std::string> values = settings_for(plugin, runtime.config);
  std::vector<const char*> settings(values.size());
  std::ranges::transform(values, settings.begin(),
                         [](const std::string& value) { return value.c_str(); });
  const KernelTable::Mark mark = runtime.kernels.mark();
  try {
    Registration registration(runtime, info.name, settings.data());
    void* state = nullptr;
    call_plugin("it failed to start", plugin.start, &registration, &state);
    std::shared_ptr<void> running(state, plugin.stop != nullptr ? plugin.stop : +[](void*) {});
    registration.finish();
    runtime.plugin_states.push_back(std::move(running));
  } catch (const Error&) {
    runtime.kernels.roll_back(mark);
    runtime.backends.remove_if(
        [&](const Backend& backend) { return backend.plugin() == info.name; });
    throw;
  }
}

/// Empty if the plugin is now loaded.
std::string try_plugin(RuntimeState& runtime, const PluginInfo& info) {
  if (std::ranges::contains(runtime.config.disable, info.name)) {
    return "the config disables it";
  }
  if (const auto first = std::ranges::find(runtime.plugins, info.name, &PluginInfo::name);
      first != runtime.plugins.end()) {
    return fmt::format("{} comes first", first->path.string());
  }
  try {
    start_plugin(runtime, info);
    runtime.log.write(LogLevel::debug, fmt::format("loaded {}", info.path.string()));
    return "";
  } catch (const Error& error) {
    if (error.code() == ErrorCode::config) {
      throw;
    }
    runtime.log.write(LogLevel::warn,
                      fmt::format("refused {}: {}", info.path.string(), error.what()));
    return error.what();
  }
}

}  // namespace

bool is_plain_name(std::string_view name) {
  return !name.empty() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

void load_plugins(RuntimeState& runtime) {
  for (const auto& linked : {runtime.config.linked_plugins, built_in_plugins()}) {
    for (const TyPlugin* plugin : linked) {
      const char* const name = resized(plugin).name;
      PluginInfo info{.name = name != nullptr ? name : "", .path = this_binary(), .linked = plugin};
      info.refusal = try_plugin(runtime, info);
      runtime.plugins.push_back(std::move(info));
    }
  }
  std::string tried;
  for (const fs::path& folder : search_path(runtime.config)) {
    tried += (tried.empty() ? "" : ", ") + folder.string();
    for (PluginInfo& info : plugins_in(folder, runtime.log)) {
      if (!std::ranges::contains(runtime.plugins, info.path, &PluginInfo::path)) {
        info.refusal = try_plugin(runtime, info);
        runtime.plugins.push_back(std::move(info));
      }
    }
  }
  for (const Backend& backend : runtime.backends) {
    std::ranges::find(runtime.plugins, backend.plugin(), &PluginInfo::name)
        ->kinds.push_back(backend.kind());
  }
  if (runtime.config.is_oracle) {
    runtime.kernels.keep_only_references();
  }
  if (runtime.plugin_states.empty()) {
    for (const PluginInfo& info : runtime.plugins) {
      tried += fmt::format("; {} was refused: {}", info.name, info.refusal);
    }
    fail(ErrorCode::plugin, "no usable plugin ({}*.so) was found in {}", file_prefix, tried);
  }
}

}  // namespace tensoryard::internal
