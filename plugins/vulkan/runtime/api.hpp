// Vulkan-Hpp, as the runtime uses it.
#pragma once

#define VK_NO_PROTOTYPES
#define VULKAN_HPP_NO_CONSTRUCTORS  // for designated initializers
#define VULKAN_HPP_NO_SETTERS
#define VULKAN_HPP_NO_SPACESHIP_OPERATOR
#define VULKAN_HPP_NO_SMART_HANDLE

#include <tensoryard/sdk/failure.hpp>
#include <vulkan/vulkan_raii.hpp>

namespace tensoryard::vulkan {

/// Runs `body`, and turns Vulkan's errors into the ABI's.
decltype(auto) attempt(const char* goal, auto body) {
  try {
    return body();
  } catch (const vk::SystemError& error) {
    const auto fail = [&](TyStatus status, const std::string& reason) {
      return sdk::Failure(status, std::string("cannot ") + goal + ": " + reason);
    };
    switch (static_cast<vk::Result>(error.code().value())) {
      case vk::Result::eErrorOutOfDeviceMemory: throw fail(TY_NO_MEMORY, "out of device memory");
      case vk::Result::eErrorOutOfHostMemory: throw fail(TY_NO_MEMORY, "out of host memory");
      case vk::Result::eErrorTooManyObjects: throw fail(TY_NO_MEMORY, "too many allocations");
      case vk::Result::eErrorDeviceLost: throw fail(TY_DEVICE_LOST, "the device is lost");
      default: throw fail(TY_FAILED, error.what());
    }
  }
}

}  // namespace tensoryard::vulkan
