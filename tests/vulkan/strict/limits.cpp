// What the layer says of the device.
#include <algorithm>
#include <array>

#include "strict/control.hpp"
#include "strict/hooks.hpp"

namespace tensoryard::strict {
namespace {

void lower(VkPhysicalDeviceProperties& device) {
  device.apiVersion = VK_MAKE_API_VERSION(0, 1, control().minor_version, 0);
  device.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  VkPhysicalDeviceLimits& limits = device.limits;
  limits.maxStorageBufferRange = 1 << 20;
  limits.minStorageBufferOffsetAlignment = limits.minUniformBufferOffsetAlignment = 256;
  limits.maxComputeWorkGroupInvocations = 256;
  std::ranges::fill(limits.maxComputeWorkGroupCount, 4);
}

void properties(VkPhysicalDevice gpu, VkPhysicalDeviceProperties* found) {
  next<properties>(gpu, found);
  lower(*found);
}

void chained_properties(VkPhysicalDevice gpu, VkPhysicalDeviceProperties2* found) {
  next<chained_properties>(gpu, found);
  lower(found->properties);
  for (auto* link = static_cast<VkBaseOutStructure*>(found->pNext); link != nullptr;
       link = link->pNext) {
    if (link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES &&
        control().uuid_byte != 0) {
      std::ranges::fill(reinterpret_cast<VkPhysicalDeviceVulkan11Properties*>(link)->deviceUUID,
                        control().uuid_byte);
    }
  }
}

void hide(VkPhysicalDeviceFeatures& found) {
  found.shaderFloat64 &= control().has_f64 ? VK_TRUE : VK_FALSE;
  found.shaderInt64 &= control().has_i64 ? VK_TRUE : VK_FALSE;
}

void features(VkPhysicalDevice gpu, VkPhysicalDeviceFeatures* found) {
  next<features>(gpu, found);
  hide(*found);
}

void chained_features(VkPhysicalDevice gpu, VkPhysicalDeviceFeatures2* found) {
  next<chained_features>(gpu, found);
  hide(found->features);
}

// Lavapipe's one kind of memory is shown as two. failures.cpp allocates both from it.
void memory(VkPhysicalDevice gpu, VkPhysicalDeviceMemoryProperties* found) {
  next<memory>(gpu, found);
  found->memoryTypeCount = 2;
  found->memoryTypes[0] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
  found->memoryTypes[1] = {
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 0};
}

void requirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements* found) {
  next<requirements>(device, buffer, found);
  found->memoryTypeBits = 3;
}

}  // namespace

std::span<const Hook> limit_hooks() {
  static const std::array hooks{hook<properties>("vkGetPhysicalDeviceProperties"),
                                hook<chained_properties>("vkGetPhysicalDeviceProperties2"),
                                hook<features>("vkGetPhysicalDeviceFeatures"),
                                hook<chained_features>("vkGetPhysicalDeviceFeatures2"),
                                hook<memory>("vkGetPhysicalDeviceMemoryProperties"),
                                hook<requirements>("vkGetBufferMemoryRequirements")};
  return hooks;
}

}  // namespace tensoryard::strict
