#include "tensor/transfer.hpp"

#include <numeric>
#include <tensoryard/sdk/walk.hpp>

#include "dispatch/context.hpp"
#include "graph/profiler.hpp"
#include "graph/recording.hpp"
#include "runtime/device_state.hpp"
#include "runtime/errors.hpp"
#include "tensor/layout.hpp"
#include "tensor/packing.hpp"

namespace tensoryard {
namespace internal {
namespace {

/// Whether the device can do this copy with a kernel of its own.
bool copies_natively(const Tensor& source, const Tensor& target) {
  const ContextScope scope(Context::apart().banning(Step::fallback));
  return !rehearse([&] { copy(source, {.out = target}); });
}

std::span<std::byte> memory_of(const Tensor& contiguous) {
  return {sdk::View(raw(contiguous)).at(contiguous.offset()),
          static_cast<std::size_t>(byte_size(contiguous.dtype(), contiguous.count()))};
}

void download(const Tensor& source, const Tensor& target) {
  const DevicePointer& device = device_of(source);
  const Dtype dtype = source.dtype();
  if (source.is_contiguous() && target.is_contiguous()) {
    device->download(source, byte_size(dtype, source.offset()), memory_of(target));
    return;
  }
  const Reach reach = reach_of(source);
  if (reach.end - reach.first > 2 * source.count() && copies_natively(source, {})) {
    download(copy(source), target);
    return;
  }
  const Tensor all = allocate({reach.end - reach.first}, dtype, device_of(target), false);
  device->download(source, byte_size(dtype, reach.first), memory_of(all));
  copy(all.as_strided(source.shape(), source.strides(), source.offset() - reach.first),
       {.out = target});
}

/// Writes only the target's own elements, in as few pieces as its strides allow.
void upload_runs(Tensor source, Tensor target) {
  Shape order = target.shape();
  std::ranges::iota(order, 0);
  std::ranges::sort(order, std::greater{}, [&](auto axis) { return raw(target).strides[axis]; });
  target = target.permute(order);
  source = source.permute(order).contiguous();
  const Dtype dtype = source.dtype();
  const auto walk = sdk::walk(raw(target));
  const std::int64_t run = walk.steps()[0] == 1 ? walk.row_length() : 1;
  for (std::int64_t first = 0; first < walk.count(); first += run) {
    device_of(target)->upload(
        target, byte_size(dtype, walk[first][0]),
        memory_of(source).subspan(byte_size(dtype, first), byte_size(dtype, run)));
  }
}

void upload(const Tensor& source, const Tensor& target) {
  if (!target.is_contiguous()) {
    const auto staged = [&](bool imagined) {
      return allocate(target.shape(), target.dtype(), device_of(target), imagined);
    };
    if (copies_natively(staged(true), target)) {
      const Tensor whole = staged(false);
      upload_runs(source, whole);
      copy(whole, {.out = target});
      return;
    }
  }
  upload_runs(source, target);
}

/// False if the copy must pass through the host.
bool copy_between_peers(const Tensor& source, const Tensor& target) {
  const DevicePointer& to = device_of(target);
  if (!to->is_peer_of(*device_of(source)) || !target.is_contiguous() ||
      !(source.is_contiguous() || copies_natively(source, {}))) {
    return false;
  }
  to->copy_from_peer(source.contiguous(), target);
  return true;
}

void copy_now(const Tensor& source, const Tensor& target) {
  require_memory(source);
  require_memory(target);
  const ContextScope scope({});
  const DevicePointer& from = device_of(source);
  if (is_quantized(source.dtype())) {
    copy_across(source.bytes(), target.bytes());
  } else if (from->is_host() && !device_of(target)->is_host()) {
    upload(source, target);
  } else if (!from->is_host() && device_of(target) == host_of(from)) {
    download(source, target);
  } else if (!from->is_host()) {
    if (!copy_between_peers(source, target)) {
      copy_across(moved(source, host_of(from)), target);
    }
  } else {  // the hosts of two runtimes
    const Tensor whole = source.contiguous();
    copy(borrow(memory_of(whole).data(), whole.shape(), whole.dtype(), target.device()),
         {.out = target});
  }
}

}  // namespace

void copy_across(const Tensor& source, const Tensor& target) {
  const Context& current = context();
  if (current.is_rehearsal || source.count() == 0) {
    return;
  }
  if (current.recording != nullptr) {
    current.recording->add_copy(source, target);
  } else if (current.profiler != nullptr) {
    const bool is_upload = device_of(source)->is_host();
    current.profiler->time(*device_of(is_upload ? target : source),
                           {"to", is_upload ? "upload" : "download"},
                           [&] { copy_now(source, target); });
  } else {
    copy_now(source, target);
  }
}

Tensor moved(const Tensor& tensor, const DevicePointer& target) {
  const auto fresh_copy = [&](const Tensor& source) {
    Tensor result = allocate(source.shape(), source.dtype(), target, context().is_rehearsal);
    copy_across(source, result);
    return result;
  };
  const Tensor distinct = compact(tensor);
  if (!is_quantized(tensor.dtype()) || (layout_of(raw(distinct)) & TY_UNIT_STRIDE) != 0) {
    if (tensor.count() == 0) {
      return allocate({0}, tensor.dtype(), target, true).reshape(tensor.shape());
    }
    return fresh_copy(distinct).broadcast_to(tensor.shape());
  }
  const Cover cover(tensor);
  return cover.view_in(fresh_copy(cover.blocks()));
}

}  // namespace internal

using namespace internal;

Tensor Tensor::to(const Device& device) const {
  if (device == this->device()) {
    return *this;
  }
  return minding_heap([&] {
    const Tensor plain = moved(unpacked(*this), Access::state(device));
    return is_packed() && rank() >= 2 ? pack(plain) : plain;  // one row has no packed layout
  });
}

void Tensor::read(Dtype dtype, void* values) const {
  if (context().recording != nullptr) {
    fail(ErrorCode::argument, "{} cannot be read during a capture, which runs nothing", *this);
  }
  const Device host = Access::device(host_of(device_of(*this)));
  const Tensor target = borrow(values, shape(), dtype, host);
  minding_heap([&] {
    if (device().is_host()) {
      cast(*this, {.out = target});
    } else if (dtype == this->dtype()) {
      copy_across(unpacked(*this), target);
    } else {
      cast(unpacked(*this).to(host), {.out = target});
    }
  });
}

}  // namespace tensoryard
