// What a physical device offers, and what the plugin needs of it.
#pragma once

#include "runtime/api.hpp"
#include "runtime/dispatch.hpp"

namespace tensoryard::vulkan {

inline constexpr std::uint32_t api_version = VK_API_VERSION_1_3;

struct Hardware {
  /// Throws if the device is too old to be asked.
  explicit Hardware(const vk::raii::PhysicalDevice& gpu);

  /// Throws, naming them, if the device lacks features that the shaders use.
  [[nodiscard]] vk::raii::Device open(const vk::raii::PhysicalDevice& gpu) const;

  std::string name;
  std::array<std::uint8_t, VK_UUID_SIZE> uuid;
  Features features;
  vk::PhysicalDeviceLimits limits;
  vk::PhysicalDeviceMemoryProperties memory;
  std::int64_t memory_bytes = 0;
  std::int64_t largest_buffer;
  bool shares_host_memory;
  std::uint32_t family, queues;
};

}  // namespace tensoryard::vulkan
