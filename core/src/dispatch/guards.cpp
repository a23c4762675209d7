#include "dispatch/guards.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include <tensoryard/sdk/view.hpp>

#include "dispatch/context.hpp"
#include "runtime/device_state.hpp"
#include "runtime/errors.hpp"

namespace tensoryard {
namespace internal {
namespace {

using Bytes = std::vector<std::byte>;

/// Some kernels ask for many megabytes of workspace at every call, and use little of it.
constexpr std::int64_t most_filled = 1 << 20;

std::int64_t margin_on(const DeviceState& device) {
  return std::max<std::int64_t>(device.pool.alignment(), 256);
}

/// It has neither 0 nor 0xff, which are the likeliest to be written by mistake.
Bytes fence(std::int64_t length) {
  Bytes bytes(length);
  std::ranges::generate(bytes, [index = 0]() mutable { return std::byte(1 + (index++ % 251)); });
  return bytes;
}

std::byte* host_bytes(const Tensor& tensor) { return sdk::View(raw(tensor)).base(); }

/// So that AddressSanitizer still sees a read out of bounds on the host.
void hide([[maybe_unused]] std::byte* first, [[maybe_unused]] std::int64_t length,
          [[maybe_unused]] bool is_hidden) {
#ifdef __SANITIZE_ADDRESS__
  (is_hidden ? __asan_poison_memory_region : __asan_unpoison_memory_region)(first, length);
#endif
}

void write(const Tensor& whole, std::int64_t first, const Bytes& bytes) {
  if (device_of(whole)->is_host()) {
    std::ranges::copy(bytes, host_bytes(whole) + first);
  } else {
    device_of(whole)->upload(whole, first, bytes);
  }
}

Bytes read(const Tensor& whole, std::int64_t first, std::int64_t length) {
  Bytes bytes(length);
  if (device_of(whole)->is_host()) {
    hide(host_bytes(whole) + first, length, false);
    std::copy_n(host_bytes(whole) + first, length, bytes.begin());
  } else {
    device_of(whole)->download(whole, first, bytes);
  }
  return bytes;
}

}  // namespace

Tensor Guards::allocate(const Shape& shape, Dtype dtype, const DevicePointer& device,
                        std::int64_t bytes) {
  const ContextScope unguarded({});
  const std::int64_t margin = margin_on(*device);
  const Tensor whole = internal::allocate({bytes + (2 * margin)}, u8, device, false);
  Bytes start = fence(margin);
  start.resize(margin + std::min(bytes, most_filled), std::byte{0xff});
  write(whole, 0, start);
  write(whole, margin + bytes, fence(margin));
  if (device->is_host()) {
    hide(host_bytes(whole), margin, true);
    hide(host_bytes(whole) + margin + bytes, margin, true);
  }
  Tensor middle = alias(whole, shape, dtype);
  storage_of(middle).byte_offset += margin;
  storage_of(middle).bytes = bytes;
  return made_.emplace_back(std::move(middle));
}

std::string Guards::trespass() const {
  for (const Tensor& middle : made_) {
    const auto& storage = static_cast<const ForeignStorage&>(storage_of(middle));
    const std::int64_t margin = margin_on(*storage.device);
    for (const std::int64_t first : {storage.bytes, -margin}) {
      const Bytes found = read(storage.aliased, margin + first, margin);
      const auto changed = std::ranges::mismatch(found, fence(margin)).in1;
      if (changed != found.end()) {
        return fmt::format("it wrote outside its scratch, a temporary or a result, {}, at byte {}",
                           middle, first + (changed - found.begin()));
      }
    }
  }
  return "";
}

}  // namespace internal

using namespace internal;

GuardScope::GuardScope()
    : guards_(std::make_unique<Guards>()),
      outer_(std::exchange(current_context.guards, guards_.get())) {}

GuardScope::~GuardScope() { current_context.guards = outer_; }

std::string GuardScope::trespass() const { return guards_->trespass(); }

}  // namespace tensoryard
