#include "runtime/matrices.hpp"

#include <algorithm>

namespace tensoryard::vulkan {

#ifdef TY_VULKAN_MATRICES

namespace {

using Matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR;
using Bfloat16 = vk::PhysicalDeviceShaderBfloat16FeaturesKHR;

constexpr std::array extensions{VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME,
                                VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME};

bool has_extensions(const vk::raii::PhysicalDevice& gpu) {
  const std::vector offered = gpu.enumerateDeviceExtensionProperties();
  return std::ranges::all_of(extensions, [&](std::string_view name) {
    return std::ranges::any_of(offered, [&](const vk::ExtensionProperties& extension) {
      return extension.extensionName.data() == name;
    });
  });
}

bool multiplies(const vk::raii::PhysicalDevice& gpu, vk::ComponentTypeKHR type) {
  return std::ranges::any_of(
      gpu.getCooperativeMatrixPropertiesKHR(), [&](const vk::CooperativeMatrixPropertiesKHR& form) {
        return form.MSize == 16 && form.NSize == 16 && form.KSize == 16 && form.AType == type &&
               form.BType == type && form.CType == vk::ComponentTypeKHR::eFloat32 &&
               form.ResultType == form.CType && form.scope == vk::ScopeKHR::eSubgroup;
      });
}

}  // namespace

bool has_matrices(const vk::raii::PhysicalDevice& gpu) {
  if (!has_extensions(gpu)) {
    return false;
  }
  const auto offered = gpu.getFeatures2<vk::PhysicalDeviceFeatures2,
                                        vk::PhysicalDeviceVulkan12Features, Matrices, Bfloat16>();
  return offered.get<vk::PhysicalDeviceVulkan12Features>().shaderFloat16 != 0 &&
         offered.get<Matrices>().cooperativeMatrix != 0 &&
         offered.get<Bfloat16>().shaderBFloat16CooperativeMatrix != 0 &&
         multiplies(gpu, vk::ComponentTypeKHR::eBfloat16) &&
         multiplies(gpu, vk::ComponentTypeKHR::eFloat16);
}

vk::raii::Device open_with_matrices(const vk::raii::PhysicalDevice& gpu,
                                    vk::DeviceCreateInfo wanted) {
  Bfloat16 bfloat16{.pNext = const_cast<void*>(wanted.pNext),
                    .shaderBFloat16Type = VK_TRUE,
                    .shaderBFloat16CooperativeMatrix = VK_TRUE};
  const Matrices matrices{.pNext = &bfloat16, .cooperativeMatrix = VK_TRUE};
  wanted.pNext = &matrices;
  wanted.enabledExtensionCount = extensions.size();
  wanted.ppEnabledExtensionNames = extensions.data();
  return {gpu, wanted};
}

#else

bool has_matrices(const vk::raii::PhysicalDevice& /*gpu*/) { return false; }

vk::raii::Device open_with_matrices(const vk::raii::PhysicalDevice& gpu,
                                    vk::DeviceCreateInfo wanted) {
  return {gpu, wanted};
}

#endif

}  // namespace tensoryard::vulkan
