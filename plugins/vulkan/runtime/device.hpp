#pragma once

#include "runtime/gpu.hpp"

namespace tensoryard::vulkan {

class Device : public sdk::StreamingDevice {
 public:
  explicit Device(const vk::raii::PhysicalDevice& physical) : gpu_(new Gpu(physical)) {}

  void* allocate(std::int64_t bytes) override;
  void release(void* buffer) noexcept override;
  void copy(const TyCopy& copy) override;
  std::unique_ptr<sdk::Stream> open_stream(void* const* adopted) override;

  [[nodiscard]] const Features& features() const { return gpu_->hardware.features; }
  [[nodiscard]] Gpu& gpu() const { return *gpu_; }

 private:
  Held<Gpu> gpu_;
};

}  // namespace tensoryard::vulkan
