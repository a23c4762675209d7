// How the layer's functions stand in for those of the driver below.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <span>

namespace tensoryard::strict {

/// The driver's own function, for the one that replaces it. There is only one driver.
template <auto Replacement>
inline decltype(Replacement) next = nullptr;

struct Hook {
  const char* name;
  PFN_vkVoidFunction replacement;
  void (*keep)(PFN_vkVoidFunction original);
};

template <auto Replacement>
Hook hook(const char* name) noexcept {
  return {name, reinterpret_cast<PFN_vkVoidFunction>(Replacement), [](PFN_vkVoidFunction original) {
            next<Replacement> = reinterpret_cast<decltype(Replacement)>(original);
          }};
}

std::span<const Hook> limit_hooks();
std::span<const Hook> failure_hooks();
std::span<const Hook> order_hooks();

}  // namespace tensoryard::strict
