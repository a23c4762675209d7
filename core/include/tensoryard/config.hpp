// What a config file holds. docs/config.md describes each key.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <tensoryard/dtype.hpp>
#include <tensoryard/error.hpp>
#include <vector>

namespace tensoryard {

/// What the core may do when no kernel takes a call as it is.
enum class Step : std::uint8_t {
  contiguous,
  cast,
  dequantize,
  unpack,
  decompose,
  transfer,
  fallback
};
enum class Policy : std::uint8_t { allow, warn, deny };
enum class Precision : std::uint8_t { accurate, fast };
enum class LogLevel : std::uint8_t { trace, debug, info, warn, error, off };

inline constexpr std::array all_steps{Step::contiguous, Step::cast,      Step::dequantize,
                                      Step::unpack,     Step::decompose, Step::transfer,
                                      Step::fallback};

TY_API std::string_view name(Step step);

/// Prefers one plugin's kernels.
struct Route {
  std::string op;     ///< any op if empty
  std::string dtype;  ///< of any operand; any dtype if empty
  std::string backend;
};

struct TY_API Config {
  std::vector<std::string> devices;  ///< by preference; if empty, the best that works
  std::vector<std::string> require;
  std::vector<std::string> optional;
  std::vector<std::string> disable;
  int threads = 0;  ///< 0 for what affinity and the cgroup quota allow
  std::vector<std::filesystem::path> plugin_paths;
  Precision precision = Precision::accurate;
  LogLevel log = LogLevel::warn;
  std::map<Step, Policy> adapt;
  std::map<std::string, std::map<std::string, std::string>> backend;  ///< by plugin, then setting
  std::vector<Route> routes;
  /// Leaves out all rows but the reference kernels, to compare another runtime's answers with.
  bool is_oracle = false;

  /// Plugins that the app has linked in. They come before any file of the same name.
  std::vector<const TyPlugin*> linked_plugins;

  /// Takes each log line in place of standard error. It must not call the library.
  std::function<void(LogLevel, std::string_view)> log_sink;

  /// "file:line" for entries such as "devices.cuda", so that later errors can point at them.
  std::map<std::string, std::string> origins;

  static Config from_file(const std::filesystem::path& path);
  /// `path` names the text in errors, and is what its relative paths start from.
  static Config from_toml(std::string_view text, const std::filesystem::path& path = "config");
  /// The file that TENSORYARD_CONFIG names, or else the defaults.
  static Config from_environment();
};

}  // namespace tensoryard
