#include "runtime/device.hpp"

#include "runtime/stream.hpp"

namespace tensoryard::vulkan {

void* Device::allocate(std::int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle, which the host never follows
  return reinterpret_cast<void*>(gpu_->use("allocate", [&] { return gpu_->allocate(bytes); }));
}

void Device::release(void* buffer) noexcept {
  if (!is_exiting()) {
    gpu_->release(address_of(buffer));
  }
}

void Device::copy(const TyCopy& copy) { sdk::stream_of<Stream>(copy).copy(copy); }

std::unique_ptr<sdk::Stream> Device::open_stream(void* const* adopted) {
  if (adopted != nullptr) {
    throw sdk::Failure(TY_FAILED, "cannot adopt a queue: it belongs to the app's own VkDevice");
  }
  return gpu_->use("create a stream", [&] { return std::make_unique<Stream>(*gpu_); });
}

const Features& features_of(const sdk::Call& call) {
  return sdk::device_of<Device>(call.raw()).features();
}

Address resident(const sdk::Call& call, std::span<const std::byte> table) {
  Gpu& gpu = sdk::device_of<Device>(call.raw()).gpu();
  return gpu.use("upload a table", [&] { return gpu.resident(table); });
}

void queue(const sdk::Call& call, const Dispatch& dispatch) {
  sdk::stream_of<Stream>(call.raw()).queue(dispatch);
}

}  // namespace tensoryard::vulkan
