// What the files of the extension module share. All its state is guarded by the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <tensoryard/exchange.hpp>
#include <tensoryard/tensoryard.hpp>

namespace tensoryard::python {

namespace nb = nanobind;
using namespace nb::literals;

inline bool is_list(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

/// The class Tensor. Asking nanobind for it would take a tenth of a small op.
inline nb::handle tensor_type;

/// Null if the object is no Tensor.
inline const Tensor* as_tensor(nb::handle object) {
  return object.type().is(tensor_type) && nb::inst_ready(object) ? nb::inst_ptr<Tensor>(object)
                                                                 : nullptr;
}

// ---- runtime.cpp ----

/// Starts on first use.
const Runtime& runtime();
/// From a name, or anything whose `str` is one. None is the default device.
Device device_from(nb::handle name);

/// The stream that calls on a device use now: PyTorch's, if that has one.
struct CurrentStream {
  explicit CurrentStream(const Device& device);
  Stream stream;
  bool is_capturing = false;  ///< PyTorch is recording it into a graph
};
Stream wrapped_stream(const Device& device, std::uintptr_t native);

/// Runs `work` on the current streams of `devices`, without the GIL.
void run(std::span<const Device> devices, const std::function<void()>& work);

auto run_on(const std::vector<Device>& devices, auto work) {
  std::optional<decltype(work())> result;
  run(devices, [&] { result.emplace(work()); });
  return *std::move(result);
}

/// Whether this thread is inside `capture`, whose graph keeps the operands.
bool is_recording();

void bind_runtime(nb::module_& module);

// ---- dlpack.cpp ----

enum class Hold : std::uint8_t {
  owned,
  to_read,   ///< the caller keeps the object alive, and nothing outlasts the call
  to_write,  ///< the same, but it matters whether the memory is read-only
};

/// Unset if the object does not speak DLPack. Clears `shares_stream` unless the owner's later work
/// is ordered after ours.
Tensor try_import(nb::handle object, Hold hold, bool& shares_stream);
/// From a Tensor, or anything that speaks DLPack.
Tensor tensor_from(nb::handle object);
void bind_dlpack(nb::module_& module, nb::class_<Tensor>& type);

// ---- calls.cpp ----

/// Arguments as Python passes them: `values` ends in those that the tuple `names` names.
struct Passed {
  std::span<PyObject* const> values;
  nb::handle names;
};

Shape shape_from(nb::handle extents);
nb::object call_op(const OpInfo& op, Passed passed);
/// With `out` if it is set.
nb::object call_op(const OpInfo& op, nb::handle first, nb::handle second = {}, nb::handle out = {});
Explanation explain_op(const OpInfo& op, Passed passed);

// ---- ops.cpp ----

void bind_ops(nb::module_& module);

// ---- tensor.cpp and files.cpp ----

nb::tuple to_tuple(const Shape& shape);
void bind_tensor(nb::module_& module);
void bind_files(nb::module_& module);

}  // namespace tensoryard::python
