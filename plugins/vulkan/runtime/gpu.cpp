#include "runtime/gpu.hpp"

namespace tensoryard::vulkan {

Gpu::Gpu(const vk::raii::PhysicalDevice& physical)
    : hardware(physical), device(hardware.open(physical)) {
  for (std::uint32_t index = 0; index < hardware.queues; ++index) {
    queues_.emplace_back(device.getQueue(hardware.family, index));
  }
  exit_notice_ = before_exit([this] { drain(); });
}

std::shared_ptr<vk::raii::Semaphore> Gpu::spare_timeline() {
  const std::scoped_lock lock(mutex_);
  for (const auto& timeline : timelines_) {
    if (timeline.use_count() == 1) {
      return timeline;
    }
  }
  const vk::SemaphoreTypeCreateInfo type{.semaphoreType = vk::SemaphoreType::eTimeline};
  return timelines_.emplace_back(
      std::make_shared<vk::raii::Semaphore>(device, vk::SemaphoreCreateInfo{.pNext = &type}));
}

// Work that is still running must end before the core frees its memory.
void Gpu::lose() {
  if (!is_lost_) {
    drain();
    is_lost_ = true;
  }
}

void Gpu::drain() {
  for (Queue& queue : queues_) {
    const std::scoped_lock lock(queue.mutex);
    device.getDispatcher()->vkQueueWaitIdle(*queue.handle);  // an error has nobody to go to
  }
}

Address Gpu::allocate(std::int64_t bytes) {
  Buffer buffer(hardware, device, bytes, Purpose::tensors);
  const Address first = buffer.range().first;
  const std::scoped_lock lock(mutex_);
  buffers_.emplace(first, std::move(buffer));
  return first;
}

void Gpu::release(Address first) {
  const std::scoped_lock lock(mutex_);
  buffers_.erase(first);
}

Address Gpu::resident(std::span<const std::byte> table) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] =
      tables_.try_emplace(table.data(), hardware, device, table.size(), Purpose::parameters);
  if (is_new) {
    std::ranges::copy(table, entry->second.mapped());
  }
  return entry->second.range().first;
}

const Buffer& Gpu::holder_of(Range range) {
  const std::shared_lock lock(mutex_);
  const auto found = buffers_.lower_bound(range.first);
  if (found == buffers_.end() || range.end > found->second.range().end) {
    throw sdk::Failure(TY_FAILED,
                       "a tensor's memory is not this device's; Vulkan cannot borrow the app's");
  }
  return found->second;
}

}  // namespace tensoryard::vulkan
