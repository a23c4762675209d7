#include "runtime/device_state.hpp"

#include <sys/mman.h>

#include "runtime/errors.hpp"
#include "runtime/runtime_state.hpp"

namespace tensoryard {
namespace internal {
namespace {

constexpr std::int64_t huge_page = std::int64_t{2} << 20;

thread_local const StreamScope* innermost_scope = nullptr;

const StreamScope* scope_for(const DeviceState& device) {
  const StreamScope* scope = innermost_scope;
  while (scope != nullptr && Access::lease(*scope)->device.get() != &device) {
    scope = Access::outer(*scope);
  }
  return scope;
}

/// Maps memory that starts on a huge page.
void* map_huge_pages(std::int64_t bytes) {
  bytes = sdk::round_up(bytes, huge_page);
  void* const mapped =
      mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    fail(ErrorCode::out_of_memory, "cpu: cannot allocate {} bytes", bytes);
  }
  const auto lead =
      static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(mapped) % huge_page);
  char* const start = static_cast<char*>(mapped) + lead;
  munmap(mapped, lead);
  munmap(start + bytes, huge_page - lead);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

BufferSource host_buffers() {
  return {.alignment = 64,
          .largest = INT64_MAX,
          .is_host = true,
          .allocate = map_huge_pages,
          .release = [](void* buffer, std::int64_t bytes) {
            munmap(buffer, sdk::round_up(bytes, huge_page));
          }};
}

BufferSource device_buffers(DeviceState& device, const TyDeviceInfo& info) {
  const std::int64_t largest = info.largest_buffer > 0 ? info.largest_buffer : INT64_MAX;
  return {.alignment = info.alignment > 0 ? std::max<std::int64_t>(info.alignment, 16) : 256,
          .largest = largest,
          .is_host = false,
          .allocate =
              [&device, largest](std::int64_t bytes) {
                if (bytes > largest) {
                  fail(ErrorCode::out_of_memory,
                       "{}: cannot allocate {} bytes; its largest buffer is {}", device.name, bytes,
                       largest);
                }
                void* buffer = nullptr;
                call_plugin(fmt::format("{}: cannot allocate {} bytes", device.name, bytes),
                            device.backend->allocate, device.handle(), bytes, &buffer);
                return buffer;
              },
          .release = [&device](void* buffer,
                               std::int64_t) { device.backend->release(device.handle(), buffer); }};
}

void* open_device(const TyBackend& backend, int index, const std::string& name) {
  void* handle = nullptr;
  call_plugin(name, backend.open, backend.user_data, index, &handle);
  return handle;
}

Stream lease(const DevicePointer& device, const StreamPointer& stream) {
  return Access::stream(
      minding_heap([&] { return std::make_shared<StreamLease>(device, stream); }));
}

Stream open_stream(const DevicePointer& device, void* const* adopted) {
  device->pool.forget_dropped_streams();
  return lease(device, minding_heap([&] { return device->scheduler.open(adopted); }));
}

}  // namespace

DeviceState::DeviceState(RuntimeState& runtime)
    : runtime(runtime),
      kind("cpu"),
      name(kind),
      handle_(nullptr, nullptr),
      scheduler(nullptr, nullptr, name),
      pool(host_buffers(), scheduler) {}

DeviceState::DeviceState(RuntimeState& runtime, const TyBackend& backend, int index,
                         const TyDeviceInfo& info)
    : runtime(runtime),
      backend(&backend),
      kind(backend.kind),
      index(index),
      name(fmt::format("{}:{}", kind, index)),
      handle_(open_device(backend, index, name), backend.close),
      scheduler(&backend, handle(), name),
      pool(device_buffers(*this, info), scheduler) {}

const StreamPointer& DeviceState::current_stream() const {
  const StreamScope* const scope = scope_for(*this);
  return scope != nullptr ? Access::lease(*scope)->stream : scheduler.default_stream();
}

void DeviceState::upload(const Tensor& target, std::int64_t byte_offset,
                         std::span<const std::byte> bytes) {
  copy(target, {.byte_offset = byte_offset,
                .host = const_cast<std::byte*>(bytes.data()),
                .bytes = std::ssize(bytes),
                .is_upload = 1});
}

void DeviceState::download(const Tensor& source, std::int64_t byte_offset,
                           std::span<std::byte> bytes) {
  const StreamPointer& stream = current_stream();
  try {
    copy(source, {.byte_offset = byte_offset, .host = bytes.data(), .bytes = std::ssize(bytes)});
    scheduler.wait(stream);
  } catch (...) {  // the caller will free the memory that a queued copy is bound for
    if (stream) {
      scheduler.drain(*stream);
    }
    throw;
  }
  scheduler.check(root_of(source).uses);
}

void DeviceState::copy(const Tensor& tensor, TyCopy copy) {
  copy.size = sizeof copy;
  copy.device = handle();
  copy.buffer = storage_of(tensor).buffer;
  copy.byte_offset += storage_of(tensor).byte_offset;
  const auto queue = [&] { call_plugin(name, backend->copy, &copy); };
  const StreamPointer& stream = current_stream();
  if (!stream) {
    queue();
    return;
  }
  copy.stream = stream->handle;
  Uses* const uses = &root_of(tensor).uses;
  scheduler.submit(stream, std::span(&uses, 1), std::span(&uses, copy.is_upload), queue);
}

// Each device's records name only its own streams, so the two current streams follow each other.
void DeviceState::copy_from_peer(const Tensor& source, const Tensor& target) {
  DeviceState& peer = *device_of(source);
  const StreamPointer& theirs = peer.current_stream();
  const StreamPointer& ours = current_stream();
  const auto start_of = [](const Tensor& tensor) {
    return storage_of(tensor).byte_offset + byte_size(tensor.dtype(), tensor.offset());
  };
  const TyPeerCopy copy{.size = sizeof(TyPeerCopy),
                        .device = handle(),
                        .stream = ours->handle,
                        .buffer = storage_of(target).buffer,
                        .byte_offset = start_of(target),
                        .source_device = peer.handle(),
                        .source_buffer = storage_of(source).buffer,
                        .source_byte_offset = start_of(source),
                        .bytes = byte_size(source.dtype(), source.count())};
  Uses* const read = &root_of(source).uses;
  Uses* const written = &root_of(target).uses;
  peer.scheduler.submit(theirs, std::span(&read, 1), {}, [] {});
  const std::uint64_t ready = peer.scheduler.signal_all(*theirs);
  scheduler.submit(ours, {}, std::span(&written, 1), [&] {
    call_plugin(name, backend->follow, ours->handle, theirs->handle, ready);
    call_plugin(name, backend->copy_peer, &copy);
  });
  peer.scheduler.lend(theirs, *read, *ours, scheduler.signal_all(*ours));
}

StreamLease::~StreamLease() {
  if (stream && stream != device->scheduler.default_stream()) {
    device->scheduler.seal(*stream);
  }
}

DevicePointer host_of(const DevicePointer& device) { return {device, &device->runtime.host}; }

}  // namespace internal

using internal::Access;
using internal::minding_heap;

void Stream::wait() const { lease_->device->scheduler.wait(lease_->stream); }
void Stream::check() const { lease_->device->scheduler.check(lease_->stream); }
void* Stream::native() const { return lease_->stream ? lease_->stream->native : nullptr; }

StreamScope::StreamScope(Stream stream)
    : stream_(std::move(stream)), outer_(std::exchange(internal::innermost_scope, this)) {}

StreamScope::~StreamScope() {
  const StreamScope** link = &internal::innermost_scope;
  while (*link != this && *link != nullptr) {
    link = &(*link)->outer_;
  }
  *link = *link == this ? outer_ : nullptr;
}

const std::string& Device::name() const { return state_->name; }
bool Device::is_host() const { return state_->is_host(); }

Stream Device::stream() const {
  if (const StreamScope* const scope = internal::scope_for(*state_)) {
    return Access::stream(Access::lease(*scope));
  }
  return internal::lease(state_, state_->scheduler.default_stream());
}

Stream Device::new_stream() const {
  return state_->scheduler.has_streams() ? internal::open_stream(state_, nullptr)
                                         : internal::lease(state_, nullptr);
}

Stream Device::wrap_stream(void* native) const {
  if (!state_->scheduler.has_streams()) {
    internal::fail(ErrorCode::device, "wrap_stream: {} has no streams", name());
  }
  return internal::open_stream(state_, &native);
}

void Device::wait() const {
  minding_heap([&] { state_->scheduler.wait_for_all(); });
}

void Device::check() const {
  minding_heap([&] { state_->scheduler.check_all(); });
}

MemoryUse Device::memory() const { return state_->pool.use(); }
void Device::trim() const { state_->pool.trim(); }

}  // namespace tensoryard
