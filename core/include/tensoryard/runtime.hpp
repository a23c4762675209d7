#pragma once

#include <tensoryard/config.hpp>
#include <tensoryard/file.hpp>

namespace tensoryard {

namespace internal {
struct RuntimeState;
}

struct PluginInfo {
  std::string name;
  std::filesystem::path path;
  std::string refusal;               ///< why it is not loaded; empty if it is
  std::vector<std::string> kinds;    ///< of the devices that it brings
  const TyPlugin* linked = nullptr;  ///< if it was linked in; `path` is then the core's own file
};

struct DeviceInfo {
  std::string name;  ///< as in "cuda:0"; the bare kind if the backend has no device
  std::string description;
  std::int64_t memory = 0;  ///< in bytes; 0 if unknown
  bool is_software = false;
  std::string refusal;  ///< why it cannot be used; empty if nothing is known against it
  std::string uuid;     ///< in hexadecimal; empty if the backend gives none
  std::string same_as;  ///< an earlier device that is the same hardware, seen by another backend
};

/// A row that a plugin gave.
struct KernelInfo {
  struct Rule {
    std::vector<Dtype> dtypes;
    bool is_packed = false;
  };

  std::string op;
  std::string plugin;
  std::string name;    ///< as in "cpu/avx2"; several rows may share one
  std::string id;      ///< the name; if the op's rows share it, with a number: "cpu/avx2#2"
  std::string device;  ///< a kind
  std::vector<Rule> operands;
  Rule result;
  bool is_reference = false;
  std::vector<std::string> absent_on;  ///< the devices found so far to lack the row's hardware
};

/// Loads the plugins that a config asks for, and owns their devices. Copies share one runtime,
/// which lives as long as any of its devices or tensors. Any thread may use it.
class TY_API Runtime {
 public:
  /// With Config::from_environment().
  Runtime();
  /// TENSORYARD_DEVICE, TENSORYARD_PLUGIN_PATH and TENSORYARD_LOG apply on top of `config`.
  explicit Runtime(Config config);

  /// The first of the config's `devices` that works.
  [[nodiscard]] Device default_device() const;
  /// Starts "cuda:1", or the first working device of the kind "cuda".
  [[nodiscard]] Device device(std::string_view name) const;
  [[nodiscard]] Device cpu() const;

  /// Maps a GGUF or safetensors file. Its content decides which it is. Any part of a split
  /// model, or an index of shards, opens the whole model.
  [[nodiscard]] File open(const std::filesystem::path& path) const;

  [[nodiscard]] const Config& config() const;
  [[nodiscard]] std::vector<PluginInfo> plugins() const;
  [[nodiscard]] std::vector<KernelInfo> kernels() const;
  /// Lists every backend's devices, without starting them.
  [[nodiscard]] std::vector<DeviceInfo> devices() const;
  /// How often calls have taken `step`.
  [[nodiscard]] std::int64_t count(Step step) const;

 private:
  friend internal::Access;

  std::shared_ptr<internal::RuntimeState> state_;
};

}  // namespace tensoryard
