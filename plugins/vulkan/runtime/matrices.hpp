// Cooperative matrices. A build whose headers or glslc lack them finds them on no device.
#pragma once

#include "runtime/api.hpp"

namespace tensoryard::vulkan {

/// Whether the device can run multiply_matrices.comp.
bool has_matrices(const vk::raii::PhysicalDevice& gpu);

/// Opens the device with that shader's extensions and features as well.
vk::raii::Device open_with_matrices(const vk::raii::PhysicalDevice& gpu,
                                    vk::DeviceCreateInfo wanted);

}  // namespace tensoryard::vulkan
