// The commands. Each prints to standard output, and throws if it fails.
#pragma once

#include "arguments.hpp"

namespace tensoryard::cli {

/// What the command line gave.
struct Request {
  std::string device;
  std::string config;
  bool as_json = false;

  std::string subject;  ///< an op, a file or a plugin
  Words arguments;
  std::string out;
  std::string dtype;
  Words keep;
  int rounds = 2;
  std::string only_case;
  bool with_fallback = false;
  bool allows_unreached = false;
  int timeout = 120;  ///< in seconds

  [[nodiscard]] Config loaded_config() const {
    return config.empty() ? Config::from_environment() : Config::from_file(config);
  }
  [[nodiscard]] Runtime runtime() const { return Runtime(loaded_config()); }
  [[nodiscard]] Device device_in(const Runtime& runtime) const {
    return device.empty() ? runtime.default_device() : runtime.device(device);
  }
  /// For the op that is the subject, which one of `runtime`'s plugins may have brought.
  [[nodiscard]] Arguments arguments_in(const Runtime& runtime) const {
    Samples samples(runtime);
    return {find_op(subject), arguments, samples, device_in(runtime)};
  }
  /// The one asked for, or else all that start.
  [[nodiscard]] std::vector<Device> devices_in(const Runtime& runtime) const;
};

void list_devices(const Request& request);
void list_ops(const Request& request);
void run(const Request& request);
void explain(const Request& request);
void bench(const Request& request);
void check(const Request& request);
void inspect(const Request& request);
void convert(const Request& request);

}  // namespace tensoryard::cli
