// A buffer with an allocation of its own.
#pragma once

#include "runtime/hardware.hpp"

namespace tensoryard::vulkan {

enum class Purpose : std::uint8_t {
  tensors,     ///< in the device's memory; mapped only if the host reads that at full speed
  parameters,  ///< written by the host, and read by every workgroup
  staging,     ///< in the host's memory
};

class Buffer {
 public:
  Buffer(const Hardware& hardware, const vk::raii::Device& device, std::int64_t bytes,
         Purpose purpose);

  [[nodiscard]] vk::Buffer handle() const { return *buffer_; }
  [[nodiscard]] Range range() const { return range_; }
  /// Coherent, or null.
  [[nodiscard]] std::byte* mapped() const { return mapped_; }

 private:
  vk::raii::DeviceMemory memory_{nullptr};
  vk::raii::Buffer buffer_;
  Range range_{};
  std::byte* mapped_ = nullptr;
};

}  // namespace tensoryard::vulkan
