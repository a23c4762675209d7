// Python's DLPack protocols: `__dlpack__`, and the table of C functions that PyTorch offers.
#include <nanobind/stl/pair.h>

#include "dlpack_abi.hpp"
#include "native.hpp"
// After the structs that it is written over.
#include <tensoryard/dlpack.hpp>

namespace tensoryard::python {
namespace {

using Pair = std::pair<std::int32_t, std::int32_t>;

constexpr DLDeviceType cpu_type = 1;
constexpr DLDeviceType cuda_type = 2;

/// The protocol's numbers for streams. 0, CUDA's own for the legacy one, is not allowed.
constexpr std::intptr_t no_ordering = -1;
constexpr std::intptr_t legacy_stream = 1;
constexpr std::intptr_t per_thread_stream = 2;

template <class Managed>
constexpr const char* capsule_name =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";
template <class Managed>
constexpr const char* used_name =
    std::is_same_v<Managed, DLManagedTensor> ? "used_dltensor" : "used_dltensor_versioned";

/// Null if the capsule holds something else, or has been consumed.
template <class Managed>
Managed* content_of(PyObject* capsule) {
  return PyCapsule_IsValid(capsule, capsule_name<Managed>) != 0
             ? static_cast<Managed*>(PyCapsule_GetPointer(capsule, capsule_name<Managed>))
             : nullptr;
}

template <class Managed>
nb::object to_capsule(Managed* managed) {
  PyObject* const made = PyCapsule_New(managed, capsule_name<Managed>, [](PyObject* capsule) {
    if (auto* const unused = content_of<Managed>(capsule)) {
      const nb::error_scope keeps_pending_error;
      unused->deleter(unused);
    }
  });
  if (made == nullptr) {
    const nb::python_error error;
    managed->deleter(managed);
    throw nb::python_error(error);
  }
  return nb::steal(made);
}

template <class Managed>
Tensor consume(nb::handle capsule) {
  auto* const managed = content_of<Managed>(capsule.ptr());
  if (managed == nullptr) {
    return {};
  }
  PyCapsule_SetName(capsule.ptr(), used_name<Managed>);
  return from_dlpack(runtime(), *managed);
}

struct Producer {
  bool speaks_dlpack;
  const DLPackExchangeAPI* api;  ///< null if it has none that is known
  bool has_buffer;
  nb::handle is_negated;  ///< PyTorch's `is_neg`, if it has one
};

const Producer& producer_of(nb::handle type) {
  static auto& known = *new std::map<PyObject*, Producer>();
  if (const auto found = known.find(type.ptr()); found != known.end()) {
    return found->second;
  }
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const DLPackExchangeAPI* api = nullptr;
  if (constexpr auto name = "dlpack_exchange_api"; PyCapsule_IsValid(capsule.ptr(), name) != 0) {
    api = static_cast<DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), name));
    api = api->version.major == DLPACK_MAJOR_VERSION && api->view != nullptr ? api : nullptr;
  }
  // The reference keeps another type from taking its address.
  return known[type.inc_ref().ptr()] = {
             nb::hasattr(type, "__dlpack__"), api,
             PyType_GetSlot(reinterpret_cast<PyTypeObject*>(type.ptr()), Py_bf_getbuffer) !=
                 nullptr,
             nb::hasattr(type, "is_neg") ? nb::getattr(type, "is_neg").release() : nb::handle()};
}

void check(int status) {
  if (status != 0) {
    throw nb::python_error();
  }
}

Tensor import_owned(nb::handle object, const DLPackExchangeAPI& api) {
  DLManagedTensorVersioned* managed = nullptr;
  check(api.own(object.ptr(), &managed));
  return from_dlpack(runtime(), *managed);
}

/// Only an owned export says.
bool is_read_only(nb::handle object, const DLPackExchangeAPI& api) {
  DLManagedTensorVersioned* managed = nullptr;
  check(api.own(object.ptr(), &managed));
  const bool is_set = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  if (managed->deleter != nullptr) {
    managed->deleter(managed);
  }
  return is_set;
}

/// Unset if the producer may be at work on another stream than ours.
Tensor import_by_api(nb::handle object, const DLPackExchangeAPI& api, Hold hold) {
  DLTensor view{};
  check(api.view(object.ptr(), &view));
  const auto take = [&] {
    if (hold == Hold::owned) {
      return import_owned(object, api);
    }
    TyExchange exchange{};
    ty_dlpack_read(&view, &exchange);
    exchange.is_read_only = hold == Hold::to_write && is_read_only(object, api) ? 1 : 0;
    return import_tensor(runtime(), exchange);
  };
  const auto [type, index] = view.device;
  if (type != cuda_type) {
    return type == cpu_type ? take() : Tensor();
  }
  const Stream ours = CurrentStream(exchange_device(runtime(), type, index)).stream;
  void* theirs = nullptr;
  check(api.current_stream(type, index, &theirs));
  const StreamScope scope(ours);
  return theirs == ours.native() ? take() : Tensor();
}

/// DLPack's type code for a format of the `struct` module that is native and one letter long.
std::optional<std::uint8_t> type_code_of(std::string_view format) {
  constexpr std::array<std::pair<std::string_view, std::uint8_t>, 4> codes{
      {{"fde", 2}, {"bhilq", 0}, {"BHILQ", 1}, {"?", 6}}};
  for (const auto& [letters, code] : codes) {
    if (format.size() == 1 && std::ranges::contains(letters, format[0])) {
      return code;
    }
  }
  return std::nullopt;
}

/// NumPy answers this in a third of the time that `__dlpack__` takes. It holds nothing, and so is
/// for one call. Unset for all that is unusual.
Tensor import_by_buffer(nb::handle object) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return {};
  }
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> held(&buffer, PyBuffer_Release);
  const std::optional<std::uint8_t> code = type_code_of(buffer.format);
  if (!code || buffer.ndim > Shape::max_rank) {
    return {};
  }
  std::array<std::int64_t, Shape::max_rank> strides{};
  for (int axis = 0; axis < buffer.ndim; ++axis) {
    if (buffer.strides[axis] % buffer.itemsize != 0) {
      return {};
    }
    strides[axis] = buffer.strides[axis] / buffer.itemsize;
  }
  return import_tensor(runtime(), {.data = buffer.buf,
                                   .device_type = cpu_type,
                                   .code = *code,
                                   .bits = static_cast<std::uint8_t>(8 * buffer.itemsize),
                                   .lanes = 1,
                                   .rank = buffer.ndim,
                                   .shape = buffer.shape,
                                   .strides = strides.data(),
                                   .is_read_only = buffer.readonly});
}

Tensor import_by_method(nb::handle object) {
  const auto [type, index] = nb::cast<Pair>(object.attr("__dlpack_device__")());
  const Device device = exchange_device(runtime(), type, index);
  nb::object stream = nb::none();
  std::optional<StreamScope> scope;
  if (!device.is_host()) {
    const Stream ours = CurrentStream(device).stream;
    const auto native = reinterpret_cast<std::intptr_t>(ours.native());
    stream = nb::int_(native == 0 ? legacy_stream : native);
    scope.emplace(ours);
  }
  nb::object capsule;
  try {
    capsule = object.attr("__dlpack__")(
        "stream"_a = stream,
        "max_version"_a = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) {
      throw;
    }
    capsule = object.attr("__dlpack__")("stream"_a = stream);  // from before version 1
  }
  Tensor tensor = consume<DLManagedTensorVersioned>(capsule);
  tensor = tensor ? tensor : consume<DLManagedTensor>(capsule);
  if (!tensor) {
    throw nb::type_error("__dlpack__ gave no unused DLPack capsule");
  }
  return tensor;
}

/// PyTorch exports the imaginary part of a conjugate with the wrong sign. Asking whether a tensor
/// is one takes as long as a small op, so only those that may lie between real parts are asked.
bool skips_elements(const Tensor& tensor) {
  const Shape strides = tensor.strides();
  for (int axis = strides.rank() - 1; axis >= 0; --axis) {
    if (strides[axis] == 1 && tensor.extent(axis) > 1) {
      return false;
    }
  }
  return true;
}

Stream consumers_stream(const Device& device, std::optional<std::intptr_t> asked) {
  const std::intptr_t number = asked.value_or(legacy_stream);
  if (device.is_host() || number == no_ordering) {
    return CurrentStream(device).stream;
  }
  if (number <= 0) {
    throw nb::buffer_error("stream must be None, -1, 1, 2 or the address of a stream");
  }
  // CUDA orders every thread's own stream with the legacy one, in both directions.
  return wrapped_stream(device, number <= per_thread_stream ? 0 : number);
}

nb::object export_capsule(const Tensor& self, std::optional<std::intptr_t> stream,
                          std::optional<Pair> max_version, std::optional<Pair> dl_device,
                          std::optional<bool> must_copy) try {
  const Device target =
      dl_device ? exchange_device(runtime(), dl_device->first, dl_device->second) : self.device();
  const bool moves = target.name() != self.device().name();
  if (moves && must_copy == false) {
    throw nb::buffer_error("the tensor cannot reach that device without a copy");
  }
  const bool copies = moves || must_copy == true;
  const Tensor tensor =
      copies ? run_on({self.device(), target}, [&] { return moves ? self.to(target) : copy(self); })
             : self;
  const StreamScope scope(consumers_stream(tensor.device(), stream));
  if (!max_version || max_version->first < 1) {
    return to_capsule(to_dlpack(tensor));
  }
  DLManagedTensorVersioned* const managed = to_dlpack_versioned(tensor);
  managed->flags |= copies ? DLPACK_FLAG_BITMASK_IS_COPIED : 0;
  return to_capsule(managed);
} catch (const Error& error) {
  if (error.code() > ErrorCode::device) {
    throw;
  }
  throw nb::buffer_error(error.what());  // the protocol's word for what cannot be exported
}

}  // namespace

Tensor try_import(nb::handle object, Hold hold, bool& shares_stream) {
  const Producer& producer = producer_of(object.type());
  const bool tries_buffer = producer.speaks_dlpack && producer.has_buffer && hold != Hold::owned;
  Tensor tensor = producer.api != nullptr ? import_by_api(object, *producer.api, hold)
                  : tries_buffer          ? import_by_buffer(object)
                                          : Tensor();
  if (!tensor && producer.speaks_dlpack) {
    tensor = import_by_method(object);
    shares_stream = tensor.is_on_host();
  }
  if (producer.is_negated.is_valid() && tensor && skips_elements(tensor) &&
      producer.is_negated(object).ptr() == Py_True) {
    throw nb::buffer_error("the tensor is a lazily negated view; call resolve_neg() first");
  }
  return tensor;
}

Tensor tensor_from(nb::handle object) {
  const Tensor* const own = as_tensor(object);
  bool ignored = true;
  Tensor tensor = own != nullptr ? *own : try_import(object, Hold::owned, ignored);
  if (!tensor) {
    nb::raise_type_error("%s is not a tensor: it has no __dlpack__", nb::inst_name(object).c_str());
  }
  return tensor;
}

void bind_dlpack(nb::module_& module, nb::class_<Tensor>& type) {
  type.def("__dlpack__", export_capsule, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none());
  type.def("__dlpack_device__", [](const Tensor& self) { return exchange_device(self.device()); });
  module.def("from_dlpack", tensor_from,
             nb::sig("def from_dlpack(x: tensoryard._types.TensorLike, /) -> Tensor"),
             "A view of another library's tensor, which it keeps alive. Nothing is copied.");
}

}  // namespace tensoryard::python
