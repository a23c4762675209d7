// Tensors to and from DLPack's terms.
#include <tensoryard/exchange.hpp>

#include "runtime/errors.hpp"
#include "runtime/runtime_state.hpp"
#include "tensor/mapped_pages.hpp"

namespace tensoryard {

using namespace internal;

namespace {

// DLDataTypeCode for each dense dtype, in the order of their codes.
constexpr std::array<std::uint8_t, 13> type_codes{6, 1, 0, 0, 0, 1, 0, 10, 12, 2, 4, 2, 2};

/// A DLDeviceType whose memory is plain addresses, and the kind of device that can use them.
struct DeviceType {
  std::int32_t code;
  std::string_view kind;
};

// After each kind's own memory come the pinned and the managed.
constexpr std::array<DeviceType, 6> device_types{
    {{1, "cpu"}, {2, "cuda"}, {10, "rocm"}, {3, "cpu"}, {11, "cpu"}, {13, "cuda"}}};

std::uint8_t bits_of(Dtype dtype) { return 8 * info(dtype).block_bytes; }

Dtype dtype_of(const TyExchange& given) {
  for (TyDtype code = 0; code < std::ssize(type_codes); ++code) {
    if (type_codes[code] == given.code && bits_of(Dtype{code}) == given.bits && given.lanes == 1) {
      return Dtype{code};
    }
  }
  fail(ErrorCode::dtype, "DLPack: there is no dtype for type code {} with {} bits and {} lanes",
       given.code, given.bits, given.lanes);
}

/// Orders the tensor's memory with another framework's work on this thread's stream.
void hand_over(const Tensor& tensor) {
  const DevicePointer& device = device_of(tensor);
  if (const StreamPointer& stream = device->current_stream()) {
    Uses* const uses = &root_of(tensor).uses;
    const std::span written(&uses, tensor.is_read_only() ? 0 : 1);
    minding_heap([&] { device->scheduler.submit(stream, std::span(&uses, 1), written, [] {}); });
  }
}

Tensor borrowed(const Runtime& runtime, const TyExchange& given, BorrowOptions& options) {
  if (given.major_version > 1) {
    fail(ErrorCode::unsupported, "DLPack: the tensor is of version {}; only 0 and 1 are known",
         given.major_version);
  }
  if (given.rank < 0 || (given.rank > 0 && given.shape == nullptr)) {
    fail(ErrorCode::shape, "DLPack: the tensor has a negative rank, or no shape");
  }
  const Shape shape(std::span<const std::int64_t>(given.shape, given.rank));
  if (given.strides != nullptr) {
    options.strides.emplace(std::span<const std::int64_t>(given.strides, given.rank));
  }
  options.byte_offset = static_cast<std::int64_t>(given.byte_offset);
  options.read_only = given.is_read_only != 0;
  const Dtype dtype = dtype_of(given);
  // Counting the references to a Device would be much of a small import's time.
  return given.device_type == device_types[0].code
             ? borrow(given.data, shape, dtype, {DevicePointer(), &Access::state(runtime).host},
                      options)
             : borrow(given.data, shape, dtype,
                      Access::state(exchange_device(runtime, given.device_type, given.device_id)),
                      options);
}

/// Keeps an exported tensor alive.
struct Loan {
  static void end(void* owner) {
    const std::unique_ptr<Loan> loan(static_cast<Loan*>(owner));
    if (loan->stream) {  // the borrower's work on it may still be queued
      device_of(loan->tensor)->scheduler.note_use(loan->stream, root_of(loan->tensor).uses);
    }
  }

  Tensor tensor;
  StreamPointer stream;
  alignas(std::max_align_t) std::array<std::byte, TY_EXCHANGE_ROOM> room;
};

}  // namespace

std::pair<std::int32_t, std::int32_t> exchange_device(const Device& device) {
  const DeviceState& state = *Access::state(device);
  const auto* const type = std::ranges::find(device_types, state.kind, &DeviceType::kind);
  if (type == device_types.end()) {
    fail(ErrorCode::device, "DLPack: the memory of {} cannot be shared; move the tensor with `to`",
         state.name);
  }
  return {type->code, state.is_host() ? 0 : std::stoi(state.name.substr(state.kind.size() + 1))};
}

Device exchange_device(const Runtime& runtime, std::int32_t type, std::int32_t index) {
  const auto* const found = std::ranges::find(device_types, type, &DeviceType::code);
  if (found == device_types.end()) {
    fail(ErrorCode::device, "DLPack: memory of device type {} cannot be shared", type);
  }
  return found->kind == "cpu" ? runtime.cpu()
                              : runtime.device(fmt::format("{}:{}", found->kind, index));
}

Tensor import_tensor(const Runtime& runtime, const TyExchange& given) {
  BorrowOptions options;
  if (given.release != nullptr) {
    options.release = [release = given.release, owner = given.owner] { release(owner); };
  }
  Tensor tensor = [&] {
    try {
      return borrowed(runtime, given, options);
    } catch (...) {
      if (options.release) {
        options.release();
      }
      throw;
    }
  }();
  if (const DevicePointer& device = device_of(tensor); device->scheduler.has_streams()) {
    device->scheduler.note_use(device->current_stream(), root_of(tensor).uses);
  }
  return tensor;
}

TyExchange export_tensor(const Tensor& tensor, bool marks_read_only) {
  const Dtype dtype = tensor.dtype();
  if (is_quantized(dtype) || tensor.is_packed()) {
    fail(ErrorCode::dtype, "DLPack: {} is quantized or packed; dequantize or copy it first",
         tensor);
  }
  if (tensor.is_read_only() && !marks_read_only) {
    fail(ErrorCode::argument,
         "DLPack: {} is read-only, which only version 1.0 and later can say; copy it first",
         tensor);
  }
  require_memory(tensor);
  const auto [type, index] = exchange_device(tensor.device());
  hand_over(tensor);
  minding_heap([&] { lend_mapped_pages(tensor); });
  const Storage& storage = storage_of(tensor);
  // Consumers ignore or refuse a byte offset, so it goes into the address.
  std::byte* const first = tensor.count() == 0
                               ? nullptr
                               : static_cast<std::byte*>(storage.buffer) + storage.byte_offset +
                                     byte_size(dtype, tensor.offset());
  auto* const loan =
      minding_heap([&] { return new Loan{tensor, device_of(tensor)->current_stream()}; });
  TyTensor& view = Access::view(loan->tensor);
  return {.major_version = 1,
          .data = first,
          .device_type = type,
          .device_id = index,
          .code = type_codes[static_cast<TyDtype>(dtype)],
          .bits = bits_of(dtype),
          .lanes = 1,
          .rank = view.rank,
          .shape = view.shape,
          .strides = view.strides,
          .is_read_only = tensor.is_read_only() ? 1 : 0,
          .release = Loan::end,
          .owner = loan,
          .room = loan->room.data()};
}

std::vector<Tensor> allocations_of(const std::function<void()>& work) {
  std::vector<Tensor> made;
  std::vector<Tensor>* const outer = std::exchange(allocation_log, &made);
  try {
    work();
  } catch (...) {
    allocation_log = outer;
    throw;
  }
  allocation_log = outer;
  if (outer != nullptr) {
    minding_heap([&] { std::ranges::copy(made, std::back_inserter(*outer)); });
  }
  return made;
}

}  // namespace tensoryard
