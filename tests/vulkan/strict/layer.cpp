// The layer's side of the loader's interface.
#include "strict/hooks.hpp"
// After hooks.hpp, which turns the prototypes off.
#include <vulkan/vk_layer.h>

#include <array>
#include <string_view>
#include <utility>

#include "strict/control.hpp"

namespace tensoryard::strict {
namespace {

PFN_vkGetInstanceProcAddr next_of_instance = nullptr;
PFN_vkGetDeviceProcAddr next_of_device = nullptr;

/// Takes this layer's link off the chain that the loader hangs on a create-info.
template <class Info>
auto& take_link(const void* chain, VkStructureType type) {
  const auto* found = static_cast<const Info*>(chain);
  while (found->sType != type || found->function != VK_LAYER_LINK_INFO) {
    chain = found->pNext;
    found = static_cast<const Info*>(chain);
  }
  auto* const info = const_cast<Info*>(found);
  return *std::exchange(info->u.pLayerInfo, info->u.pLayerInfo->pNext);
}

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                         VkInstance* instance) {
  next_of_instance = take_link<VkLayerInstanceCreateInfo>(
                         info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
                         .pfnNextGetInstanceProcAddr;
  return reinterpret_cast<PFN_vkCreateInstance>(next_of_instance(nullptr, "vkCreateInstance"))(
      info, allocator, instance);
}

VkResult create_device(VkPhysicalDevice gpu, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* device) {
  next_of_device =
      take_link<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO)
          .pfnNextGetDeviceProcAddr;
  return next<create_device>(gpu, info, allocator, device);
}

PFN_vkVoidFunction replaced(std::string_view name, PFN_vkVoidFunction original) {
  const std::array own{hook<create_device>("vkCreateDevice")};
  for (const std::span<const Hook> hooks :
       {std::span<const Hook>(own), limit_hooks(), failure_hooks(), order_hooks()}) {
    for (const Hook& found : hooks) {
      if (found.name == name && original != nullptr) {
        found.keep(original);
        return found.replacement;
      }
    }
  }
  return original;
}

PFN_vkVoidFunction of_device(VkDevice device, const char* name) {
  return std::string_view(name) == "vkGetDeviceProcAddr"
             ? reinterpret_cast<PFN_vkVoidFunction>(of_device)
             : replaced(name, next_of_device(device, name));
}

PFN_vkVoidFunction of_instance(VkInstance instance, const char* name) {
  const std::string_view wanted = name;
  if (wanted == "vkCreateInstance") {
    return reinterpret_cast<PFN_vkVoidFunction>(create_instance);
  }
  if (wanted == "vkGetInstanceProcAddr") {
    return reinterpret_cast<PFN_vkVoidFunction>(of_instance);
  }
  if (wanted == "vkGetDeviceProcAddr") {
    return reinterpret_cast<PFN_vkVoidFunction>(of_device);
  }
  const PFN_vkVoidFunction original = next_of_instance(instance, name);
  // A device's functions would come here as the loader's trampolines, which call this layer again.
  return wanted.starts_with("vkGetPhysicalDevice") || wanted == "vkCreateDevice"
             ? replaced(name, original)
             : original;
}

}  // namespace

Control& control() {
  static Control only;
  return only;
}

}  // namespace tensoryard::strict

/// The manifest gives this as vkNegotiateLoaderLayerInterfaceVersion.
extern "C" __attribute__((visibility("default"))) VkResult
negotiate(VkNegotiateLayerInterface* layer) {
  layer->loaderLayerInterfaceVersion = 2;
  layer->pfnGetInstanceProcAddr = tensoryard::strict::of_instance;
  layer->pfnGetDeviceProcAddr = tensoryard::strict::of_device;
  layer->pfnGetPhysicalDeviceProcAddr = nullptr;
  return VK_SUCCESS;
}
