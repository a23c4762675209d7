// Reading the config file and the environment. Names that depend on plugins are checked later.
#include "runtime/config.hpp"

#include <toml++/toml.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cstdlib>
#include <fstream>
#include <tensoryard/dispatch.hpp>

#include "runtime/errors.hpp"
#include "runtime/threads.hpp"

namespace tensoryard {
namespace internal {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string_view>;

constexpr int most_threads = 4096;
constexpr std::size_t largest_file = 1 << 20;
constexpr int most_dots =
    2048;  // toml++ recurses once for each part of a dotted key, with no limit

Names log_levels() { return {"trace", "debug", "info", "warn", "error", "off"}; }

template <class Enum>
Enum choose(std::string_view origin, std::string_view what, std::string_view given,
            const Names& names) {
  const auto found = std::ranges::find(names, normalized(given));
  if (found == names.end()) {
    fail(ErrorCode::config, "{}: unknown {} '{}'; {}", origin, what, given,
         suggestion(normalized(given), names));
  }
  return static_cast<Enum>(found - names.begin());
}

/// Null if unset or empty, and always in a privileged process.
const char* variable(const char* name) {
  const char* const value = secure_getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

class Reader {
 public:
  explicit Reader(fs::path path) : path_(std::move(path)) {}

  Config read(const toml::table& file) && {
    check_keys(file, {"devices", "require", "optional", "disable", "threads", "plugin_paths",
                      "precision", "log", "adapt", "backend", "route"});
    config_.devices = names(file, "devices");
    config_.require = names(file, "require");
    config_.optional = names(file, "optional");
    config_.disable = names(file, "disable");
    for (const toml::node* folder : items(file.get("plugin_paths"))) {
      config_.plugin_paths.push_back(fs::absolute(path_).parent_path() /
                                     text(*folder, "plugin_paths"));
    }
    if (const toml::node* const threads = file.get("threads")) {
      const std::int64_t count = threads->value_exact<std::int64_t>().value_or(0);
      require(count >= 1 && count <= most_threads, *threads, "threads",
              fmt::format("a whole number from 1 to {}", most_threads));
      config_.threads = static_cast<int>(count);
    }
    if (const toml::node* const precision = file.get("precision")) {
      config_.precision = choice<Precision>(*precision, "precision", {"accurate", "fast"});
    }
    if (const toml::node* const level = file.get("log")) {
      config_.log = choice<LogLevel>(*level, "log level", log_levels());
    }
    if (const toml::node* const adapt = file.get("adapt")) {
      read_policies(table(*adapt, "adapt"));
    }
    if (const toml::node* const backends = file.get("backend")) {
      read_backends(table(*backends, "backend"));
    }
    for (const toml::node* route : items(file.get("route"))) {
      read_route(table(*route, "route"));
    }
    return std::move(config_);
  }

  [[nodiscard]] std::string origin(const toml::source_region& region) const {
    return fmt::format("{}:{}", path_.string(), region.begin.line);
  }

 private:
  void require(bool holds, const toml::node& node, std::string_view key,
               std::string_view wanted) const {
    if (!holds) {
      fail(ErrorCode::config, "{}: {} must be {}", origin(node.source()), key, wanted);
    }
  }

  void check_keys(const toml::table& section, const Names& known) const {
    for (const auto& [key, value] : section) {
      if (!std::ranges::contains(known, key.str())) {
        fail(ErrorCode::config, "{}: unknown key '{}'; {}", origin(key.source()), key.str(),
             suggestion(normalized(key.str()), known));
      }
    }
  }

  /// A single value counts as a list of one.
  static std::vector<const toml::node*> items(const toml::node* node) {
    if (node == nullptr || !node->is_array()) {
      return {node != nullptr ? 1U : 0U, node};
    }
    std::vector<const toml::node*> all;
    for (const toml::node& item : *node->as_array()) {
      all.push_back(&item);
    }
    return all;
  }

  [[nodiscard]] const toml::table& table(const toml::node& node, std::string_view key) const {
    require(node.is_table(), node, key, "a table");
    return *node.as_table();
  }

  [[nodiscard]] const std::string& text(const toml::node& node, std::string_view key) const {
    require(node.is_string(), node, key, "text in quotes");
    return node.as_string()->get();
  }

  template <class Enum>
  [[nodiscard]] Enum choice(const toml::node& node, std::string_view what,
                            const Names& known) const {
    return choose<Enum>(origin(node.source()), what, text(node, what), known);
  }

  std::string noted(std::string_view given, const toml::node& node, std::string_view key) {
    std::string name = normalized(given);
    config_.origins[fmt::format("{}.{}", key, name)] = origin(node.source());
    return name;
  }

  std::string name_at(const toml::node& node, std::string_view key) {
    return noted(text(node, key), node, key);
  }

  /// One string may hold several, as TENSORYARD_DEVICE does.
  std::vector<std::string> names(const toml::table& file, std::string_view key) {
    std::vector<std::string> all;
    for (const toml::node* item : items(file.get(key))) {
      for (const std::string& name : split(text(*item, key), ", ")) {
        all.push_back(noted(name, *item, key));
      }
    }
    return all;
  }

  void read_policies(const toml::table& section) {
    Names steps(all_steps.size());
    std::ranges::transform(all_steps, steps.begin(), [](Step step) { return name(step); });
    for (const auto& [key, value] : section) {
      config_.adapt[choose<Step>(origin(key.source()), "step", key.str(), steps)] =
          choice<Policy>(value, "policy", {"allow", "warn", "deny"});
    }
  }

  void read_backends(const toml::table& sections) {
    for (const auto& [given, section] : sections) {
      const std::string plugin = normalized(given.str());
      config_.origins["backend." + plugin] = origin(given.source());
      auto& settings = config_.backend[plugin];
      for (const auto& [key, value] : table(section, "backend." + plugin)) {
        const std::string entry = fmt::format("backend.{}.{}", plugin, key.str());
        config_.origins[entry] = origin(key.source());
        require(value.is_value(), value, entry, "text, a number, true or false");
        std::ostringstream printed;
        printed << toml::node_view(value);
        settings[std::string(key.str())] = value.value_exact<std::string>().value_or(printed.str());
      }
    }
  }

  void read_route(const toml::table& section) {
    check_keys(section, {"op", "dtype", "backend"});
    require(section.contains("backend"), section, "a route's backend", "given");
    Route& route = config_.routes.emplace_back();
    route.backend = name_at(*section.get("backend"), "route");
    if (const toml::node* const op = section.get("op")) {
      route.op = name_at(*op, "route.op");
    }
    if (const toml::node* const dtype = section.get("dtype")) {
      route.dtype = name_at(*dtype, "route.dtype");
    }
  }

  fs::path path_;
  Config config_;
};

/// With an index, such an entry would pass for a device's name, and then match no plugin.
void check_plugin_names(const Config& config) {
  const auto check = [&](std::string_view key, const std::string& name) {
    if (const std::size_t colon = name.find(':'); colon != std::string::npos) {
      fail(ErrorCode::config, "{}: {} takes a plugin, such as '{}'; '{}' is one of its devices",
           origin_of(config, fmt::format("{}.{}", key, name)), key, name.substr(0, colon), name);
    }
  };
  std::ranges::for_each(config.disable, std::bind_front(check, "disable"));
  std::ranges::for_each(config.backend | std::views::keys, std::bind_front(check, "backend"));
  std::ranges::for_each(config.routes, std::bind_front(check, "route"), &Route::backend);
}

/// The start of a line, counted from 1.
std::string_view line_of(std::string_view text, std::size_t number) {
  for (; number > 1; --number) {
    text.remove_prefix(text.find('\n') + 1);
  }
  return text.substr(0, std::min<std::size_t>(text.find_first_of("\r\n"), 100));
}

}  // namespace

std::string normalized(std::string_view name) {
  const std::locale& plain = std::locale::classic();
  return boost::to_lower_copy(boost::trim_copy(std::string(name), plain), plain);
}

std::string origin_of(const Config& config, const std::string& entry) {
  const auto found = config.origins.find(entry);
  return found != config.origins.end() ? found->second : "config";
}

Config settled(Config config) {
  if (const char* const devices = variable("TENSORYARD_DEVICE")) {
    config.devices.clear();
    for (const std::string& device : split(devices, ", ")) {
      config.origins["devices." + config.devices.emplace_back(normalized(device))] =
          "TENSORYARD_DEVICE";
    }
  }
  if (const char* const folders = variable("TENSORYARD_PLUGIN_PATH")) {
    config.plugin_paths.append_range(split(folders, ":"));
  }
  if (const char* const level = variable("TENSORYARD_LOG")) {
    config.log = choose<LogLevel>("TENSORYARD_LOG", "log level", level, log_levels());
  }
  if (config.threads < 0 || config.threads > most_threads) {
    fail(ErrorCode::config, "threads is {}; it must be from 1 to {}, or 0 for the default",
         config.threads, most_threads);
  }
  check_plugin_names(config);
  config.threads = config.threads != 0 ? config.threads : default_thread_count();
  return config;
}

}  // namespace internal

using namespace internal;

Config Config::from_toml(std::string_view text, const fs::path& path) {
  Reader reader(path);
  if (text.size() > largest_file) {
    fail(ErrorCode::config, "{}: a config file is at most 1 MiB", path.string());
  }
  if (text.contains('\0')) {
    fail(ErrorCode::config, "{}: it has zero bytes, as if saved as UTF-16; TOML must be UTF-8",
         path.string());
  }
  if (std::ranges::count(text, '.') > most_dots) {
    fail(ErrorCode::config, "{}: it has more than {} dots, so its keys could nest too deeply",
         path.string(), most_dots);
  }
  try {
    const toml::table file = toml::parse(text);
    return std::move(reader).read(file);
  } catch (const toml::parse_error& error) {
    fail(ErrorCode::config, "{}: {}, in: {}", Reader(path).origin(error.source()),
         error.description(), line_of(text, error.source().begin.line));
  }
}

Config Config::from_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(largest_file + 1, '\0');
  if (!file || file.read(text.data(), std::ssize(text)).bad()) {
    fail(ErrorCode::config, "{}: {}", path.string(), std::generic_category().message(errno));
  }
  text.resize(file.gcount());
  return from_toml(text, path);
}

Config Config::from_environment() {
  const char* const path = variable("TENSORYARD_CONFIG");
  return path != nullptr ? from_file(path) : Config();
}

}  // namespace tensoryard
