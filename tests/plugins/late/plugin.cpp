// late:0 and late:1 work, late:2 runs in software, and late:3 fails to start.
#include <map>

#include "queue.hpp"

namespace late {
namespace {

struct Limits {
  std::int64_t memory;
  std::int64_t copies;  ///< before all further ones fail
  std::string graphs;
  Sabotage* sabotage;
};

class Device : public sdk::StreamingDevice {
 public:
  explicit Device(Limits limits) : left_(std::move(limits)) { hardware_.enter(); }

  void* allocate(std::int64_t bytes) override {
    const std::scoped_lock lock(hardware_.mutex);
    hardware_.enter(true);
    if (bytes > left_.memory) {
      throw sdk::Failure(TY_NO_MEMORY, "it is full");
    }
    std::vector<std::byte> memory(bytes, poison);
    void* const handle = flipped(memory.data());
    buffers_[handle] = std::move(memory);
    left_.memory -= bytes;
    ++left_.sabotage->objects;
    return handle;
  }

  void release(void* buffer) noexcept override {
    const std::scoped_lock lock(hardware_.mutex);
    --left_.sabotage->objects;
    std::vector<std::byte>& memory = buffers_.find(buffer)->second;
    left_.memory += std::ssize(memory);
    std::ranges::fill(memory, poison);
    graveyard_ = std::move(memory);  // so that work still queued on it reads poison
    buffers_.erase(buffer);
  }

  void copy(const TyCopy& copy) override {
    hardware_.enter();
    if (const std::scoped_lock lock(hardware_.mutex); left_.copies-- <= 0) {
      throw sdk::Failure(TY_DEVICE_LOST, "it fell off the bus");
    }
    std::byte* const memory = static_cast<std::byte*>(flipped(copy.buffer)) + copy.byte_offset;
    auto* const host = static_cast<std::byte*>(copy.host);
    if (copy.is_upload != 0) {
      submit(copy, [memory, staged = std::vector(host, host + copy.bytes)] {
        std::ranges::copy(staged, memory);
      });
    } else {
      submit(copy, [memory, host, bytes = copy.bytes] { std::copy_n(memory, bytes, host); });
    }
  }

  std::unique_ptr<sdk::Stream> open_stream(void* const* adopted) override {
    hardware_.enter();
    return std::make_unique<Stream>(hardware_, adopted, left_.graphs);
  }

 private:
  static constexpr std::byte poison{0xff};  // NaN in every float dtype

  Limits left_;
  Hardware hardware_{*left_.sabotage};
  Counted counted_{hardware_};
  std::map<void*, std::vector<std::byte>> buffers_;
  std::vector<std::byte> graveyard_;
};

class Backend : public sdk::Backend {
 public:
  Backend(Limits limits, bool has_driver) : limits_(std::move(limits)), has_driver_(has_driver) {}

  int count() override {
    if (!has_driver_) {
      throw sdk::Failure(TY_ABSENT, "no driver is installed");
    }
    return 4;
  }

  void describe(int index, TyDeviceInfo& info) override {
    std::snprintf(info.description, sizeof info.description, "test device");
    info.memory = limits_.memory;
    info.is_software = static_cast<std::int32_t>(index == 2);
  }

  std::unique_ptr<sdk::Device> open(int index) override {
    if (index == 3) {
      throw sdk::Failure(TY_FAILED, "its fan is stuck");
    }
    return std::make_unique<Device>(limits_);
  }

  [[nodiscard]] bool records_graphs() const override { return limits_.graphs != "none"; }

 private:
  Limits limits_;
  bool has_driver_;
};

constexpr std::array<TySetting, 8> settings{
    {{"kernels", "few none faulty", "few"},
     {"streams", "true false", "true"},
     {"driver", "true false", "true"},
     {"memory", nullptr, "1000000000"},
     {"copies", nullptr, "1000000000000"},
     {"kind", "late cuda", "late"},
     {"graphs", "auto always none declined kernel_fails end_fails", "auto"},
     {"sabotage", nullptr, "0"}}};

void start(sdk::Registrar& registrar) {
  const bool has_streams = registrar.setting(1) == "true";
  const std::string_view graphs = registrar.setting(6);
  static Sabotage none;
  const std::uintptr_t address = std::stoull(std::string(registrar.setting(7)));
  auto* const sabotage = reinterpret_cast<Sabotage*>(address);  // NOLINT(performance-no-int-to-ptr)
  const Limits limits{std::stoll(std::string(registrar.setting(3))),
                      std::stoll(std::string(registrar.setting(4))),
                      std::string(graphs == "auto" && !has_streams ? "none" : graphs),
                      sabotage != nullptr ? sabotage : &none};
  // As `cuda` it takes part in DLPack, which knows no other kind.
  const char* const kind = registrar.setting(5) == "cuda" ? "cuda" : "late";
  registrar.add_backend({.name = kind, .has_streams = has_streams},
                        std::make_shared<Backend>(limits, registrar.setting(2) == "true"));
  if (registrar.setting(0) != "none") {
    sdk::Kernels kernels = registrar.kernels({.device = kind, .name = "plain"});
    add_kernels(kernels, registrar.setting(0) == "faulty");
  }
}

}  // namespace
}  // namespace late

const TyPlugin* tensoryard_plugin() {
  return late::sdk::plugin<late::start>("late", late::settings);
}
