// The calls that the layer counts, or fails on demand.
#include <array>
#include <utility>

#include "strict/control.hpp"
#include "strict/hooks.hpp"

namespace tensoryard::strict {
namespace {

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* wanted,
                  const VkAllocationCallbacks* allocator, VkDeviceMemory* memory) {
  if (std::cmp_greater(wanted->allocationSize, control().largest_allocation.load())) {
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  }
  VkMemoryAllocateInfo real = *wanted;
  real.memoryTypeIndex = 0;
  ++control().allocations;
  return next<allocate>(device, &real, allocator, memory);
}

void release(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* allocator) {
  control().allocations -= memory != VK_NULL_HANDLE ? 1 : 0;
  next<release>(device, memory, allocator);
}

VkResult submit(VkQueue queue, std::uint32_t count, const VkSubmitInfo* batches, VkFence fence) {
  ++control().submissions;
  return control().refuses_submissions ? VK_ERROR_OUT_OF_HOST_MEMORY
                                       : next<submit>(queue, count, batches, fence);
}

VkResult wait(VkDevice device, const VkSemaphoreWaitInfo* moment, std::uint64_t timeout) {
  const VkResult result = next<wait>(device, moment, timeout);
  return control().is_lost ? VK_ERROR_DEVICE_LOST : result;
}

VkResult poll(VkDevice device, VkSemaphore timeline, std::uint64_t* value) {
  if (control().next_poll_is_stale.exchange(false)) {
    *value = 0;
    return VK_SUCCESS;
  }
  return control().is_lost ? VK_ERROR_DEVICE_LOST : next<poll>(device, timeline, value);
}

VkResult compile(VkDevice device, VkPipelineCache cache, std::uint32_t count,
                 const VkComputePipelineCreateInfo* wanted, const VkAllocationCallbacks* allocator,
                 VkPipeline* pipelines) {
  ++control().pipelines;
  return next<compile>(device, cache, count, wanted, allocator, pipelines);
}

}  // namespace

std::span<const Hook> failure_hooks() {
  static const std::array hooks{hook<allocate>("vkAllocateMemory"),
                                hook<release>("vkFreeMemory"),
                                hook<submit>("vkQueueSubmit"),
                                hook<wait>("vkWaitSemaphores"),
                                hook<poll>("vkGetSemaphoreCounterValue"),
                                hook<compile>("vkCreateComputePipelines")};
  return hooks;
}

}  // namespace tensoryard::strict
