#include "runtime/buffer.hpp"

namespace tensoryard::vulkan {
namespace {

using enum vk::MemoryPropertyFlagBits;
constexpr vk::MemoryPropertyFlags coherent = eHostVisible | eHostCoherent;

/// The kinds of memory that will do, best first.
std::vector<vk::MemoryPropertyFlags> wishes(const Hardware& hardware, Purpose purpose) {
  if (purpose != Purpose::tensors) {
    return {coherent | (purpose == Purpose::staging ? eHostCached : eDeviceLocal), coherent};
  }
  if (hardware.shares_host_memory) {  // its own share may be small, and the rest is as near
    return {coherent | eHostCached | eDeviceLocal, eDeviceLocal, {}};
  }
  return {eDeviceLocal};
}

/// Drivers list memory types from the plainest and fastest on, so the first that fits is the best.
std::optional<std::uint32_t> first_type(const vk::PhysicalDeviceMemoryProperties& memory,
                                        const vk::MemoryRequirements& needs,
                                        vk::MemoryPropertyFlags wish) {
  for (std::uint32_t index = 0; index < memory.memoryTypeCount; ++index) {
    const vk::MemoryType& type = memory.memoryTypes[index];
    if ((needs.memoryTypeBits >> index & 1) != 0 && (type.propertyFlags & wish) == wish &&
        needs.size <= memory.memoryHeaps[type.heapIndex].size) {
      return index;
    }
  }
  return std::nullopt;
}

vk::BufferUsageFlags usage_for(Purpose purpose) {
  using enum vk::BufferUsageFlagBits;
  return eShaderDeviceAddress | eStorageBuffer |
         (purpose == Purpose::parameters ? eUniformBuffer : eTransferSrc | eTransferDst);
}

}  // namespace

Buffer::Buffer(const Hardware& hardware, const vk::raii::Device& device, std::int64_t bytes,
               Purpose purpose)
    : buffer_(device, {.size = static_cast<vk::DeviceSize>(bytes), .usage = usage_for(purpose)}) {
  const vk::MemoryRequirements needs = buffer_.getMemoryRequirements();
  const vk::MemoryAllocateFlagsInfo with_address{.flags =
                                                     vk::MemoryAllocateFlagBits::eDeviceAddress};
  for (const vk::MemoryPropertyFlags wish : wishes(hardware, purpose)) {
    const std::optional type = first_type(hardware.memory, needs, wish);
    if (!type) {
      continue;
    }
    try {
      memory_ = {device,
                 {.pNext = &with_address, .allocationSize = needs.size, .memoryTypeIndex = *type}};
    } catch (const vk::OutOfDeviceMemoryError&) {
      continue;
    }
    buffer_.bindMemory(*memory_, 0);
    range_.first = device.getBufferAddress({.buffer = *buffer_});
    range_.end = range_.first + bytes;
    if (wish & eHostVisible) {
      mapped_ = static_cast<std::byte*>(memory_.mapMemory(0, VK_WHOLE_SIZE));
    }
    return;
  }
  throw sdk::Failure(TY_NO_MEMORY, "out of device memory");
}

}  // namespace tensoryard::vulkan
