#include "runtime/device.hpp"

namespace tensoryard::cuda {

void* Device::allocate(std::int64_t bytes) {
  const Current current(properties.index);
  void* buffer = nullptr;
  check(cudaMalloc(&buffer, bytes), "reserve device memory");
  return buffer;
}

void Device::release(void* buffer) noexcept {
  TyError ignored;
  sdk::guard(&ignored, [&] {
    const Current current(properties.index);
    cudaFree(buffer);
  });
}

void Device::copy(const TyCopy& copy) {
  const Current current(properties.index);
  cudaStream_t stream = sdk::stream_of<Stream>(copy).handle();
  std::byte* const memory = static_cast<std::byte*>(copy.buffer) + copy.byte_offset;
  const auto bytes = static_cast<std::size_t>(copy.bytes);
  if (copy.is_upload != 0) {
    staging_.upload({static_cast<const std::byte*>(copy.host), bytes}, memory, stream);
  } else {
    check(cudaMemcpyAsync(copy.host, memory, bytes, cudaMemcpyDeviceToHost, stream), "download");
  }
}

void Device::copy_peer(const TyPeerCopy& copy, sdk::Device& source) {
  const int peer = static_cast<Device&>(source).properties.index;
  const Current current(properties.index);
  if (const std::scoped_lock lock(mutex_); met_peers_.insert(peer).second) {
    cudaDeviceEnablePeerAccess(peer, 0);  // if that fails, the driver finds another way
  }
  check(
      cudaMemcpyPeerAsync(static_cast<std::byte*>(copy.buffer) + copy.byte_offset, properties.index,
                          static_cast<std::byte*>(copy.source_buffer) + copy.source_byte_offset,
                          peer, copy.bytes, sdk::stream_of<Stream>(copy).handle()),
      "copy from another device");
}

std::unique_ptr<sdk::Stream> Device::open_stream(void* const* adopted) {
  return std::make_unique<Stream>(properties.index, spare_records_, adopted);
}

const Blas& Device::blas() {
  const std::scoped_lock lock(blas_mutex_);
  if (!blas_) {
    const Current current(properties.index);
    return blas_.emplace(properties.architecture);
  }
  return *blas_;
}

// The limit belongs to the kernel, so one runtime must not lower it under another's launch. A
// kernel asks for up to half of a processor's, or else always for the same.
void Device::allow_shared(const void* kernel, std::size_t bytes) {
  if (constexpr std::size_t granted_unasked = 48 << 10; bytes <= granted_unasked) {
    return;
  }
  const std::scoped_lock lock(mutex_);
  if (!allowed_kernels_.contains(kernel)) {
    const auto limit = static_cast<int>(std::max(bytes, properties.shared_bytes / 2));
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit),
          "reserve shared memory");
    allowed_kernels_.insert(kernel);
  }
}

}  // namespace tensoryard::cuda
