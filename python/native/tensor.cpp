// The Tensor class, and the functions that make one.
#include "native.hpp"

namespace tensoryard::python {
namespace {

constexpr std::int64_t most_values_shown = 1000;

/// Extents given one by one, or as one sequence.
Shape shape_in(const nb::args& extents) {
  return shape_from(extents.size() == 1 ? nb::handle(extents[0]) : nb::handle(extents));
}

/// Clipped to 64 bits, as positions in a slice are.
std::optional<std::int64_t> position_from(const nb::object& index) {
  if (index.is_none()) {
    return std::nullopt;
  }
  const Py_ssize_t position = PyNumber_AsSsize_t(index.ptr(), nullptr);
  if (position == -1 && PyErr_Occurred() != nullptr) {
    throw nb::python_error();
  }
  return position;
}

/// NumPy's basic indexing.
Tensor view_at(Tensor view, nb::handle key) {
  const nb::tuple parts =
      PyTuple_Check(key.ptr()) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  int unnamed = view.rank();  // the axes that `...` stands for
  int ellipses = 0;
  for (const nb::handle part : parts) {
    ellipses += part.ptr() == Py_Ellipsis ? 1 : 0;
    unnamed -= part.ptr() == Py_Ellipsis || part.is_none() ? 0 : 1;
  }
  if (unnamed < 0 || ellipses > 1) {
    throw nb::index_error(("too many indices for " + to_string(view)).c_str());
  }
  int axis = 0;
  for (const nb::handle part : parts) {
    if (part.ptr() == Py_Ellipsis) {
      axis += unnamed;
    } else if (part.is_none()) {
      view = view.unsqueeze(axis++);
    } else if (PySlice_Check(part.ptr())) {
      view =
          view.slice(axis++, {position_from(part.attr("start")), position_from(part.attr("stop")),
                              position_from(part.attr("step")).value_or(1)});
    } else if (PyIndex_Check(part.ptr()) != 0 && !PyBool_Check(part.ptr())) {
      view = view.select(axis, *position_from(nb::borrow(part)));
    } else {
      throw nb::type_error("an index is an integer, a slice, None or ...; see index_select");
    }
  }
  return view;
}

void assign_at(const Tensor& self, nb::handle key, nb::handle value) {
  call_op(find_op(nb::hasattr(value, "__dlpack__") ? "copy" : "fill"), value, {},
          nb::cast(view_at(self, key)));
}

nb::object to_numpy(const Tensor& self) {
  const Device host = runtime().cpu();
  const Tensor readable = run_on({self.device()}, [&] {
    const Dtype dtype = self.dtype();
    const bool numpy_has_it = dtype <= i64 || dtype == f16 || dtype == f32 || dtype == f64;
    const Tensor here = self.is_on_host() ? self : self.to(host);
    return numpy_has_it && !here.is_packed() ? here
                                             : cast(here, {.dtype = numpy_has_it ? dtype : f32});
  });
  if (is_recording()) {
    throw Error(ErrorCode::argument, to_string(self) + " cannot be read during a capture");
  }
  return nb::module_::import_("numpy").attr("from_dlpack")(readable);
}

nb::object only_value(const Tensor& self) { return to_numpy(self.reshape({})).attr("item")(); }

std::string describe(const Tensor& self) {
  std::string text = "<Tensor " + to_string(self) + (self.is_packed() ? ", packed," : "") + " on " +
                     self.device().name();
  if (self.count() <= most_values_shown && !is_recording()) {
    text += std::string(self.rank() > 1 ? ":\n" : ": ") + nb::str(to_numpy(self)).c_str();
  }
  return text + ">";
}

std::int64_t length_of(const Tensor& self) {
  if (self.rank() == 0) {
    throw nb::type_error("a tensor with no axes has no length");
  }
  return self.extent(0);
}

void bind_views(nb::class_<Tensor>& type) {
  type.def("__getitem__", view_at, "key"_a.none())
      .def("__setitem__", assign_at, "key"_a.none(), "value"_a)
      .def("__len__", length_of)
      .def(
          "__iter__",
          [](const Tensor& self) {
            const nb::dict builtins = nb::builtins();
            return builtins["map"](nb::cast(self).attr("__getitem__"),
                                   builtins["range"](length_of(self)));
          },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[Tensor]"))
      .def("transpose", &Tensor::transpose, "first"_a, "second"_a)
      .def(
          "permute",
          [](const Tensor& self, const nb::args& order) { return self.permute(shape_in(order)); },
          nb::sig("def permute(self, *order: int | collections.abc.Sequence[int]) -> Tensor"))
      .def("flip", &Tensor::flip, "axis"_a)
      .def("squeeze", &Tensor::squeeze, "axis"_a)
      .def("unsqueeze", &Tensor::unsqueeze, "axis"_a)
      .def(
          "broadcast_to",
          [](const Tensor& self, const nb::args& shape) {
            return self.broadcast_to(shape_in(shape));
          },
          nb::sig("def broadcast_to(self, *shape: int | collections.abc.Sequence[int]) -> Tensor"))
      .def("bytes", &Tensor::bytes, "The stored bytes as u8, along the last axis.")
      .def(
          "reshape",
          [](const Tensor& self, const nb::args& extents) {
            const Shape shape = shape_in(extents);
            return self.is_contiguous()
                       ? self.reshape(shape)
                       : run_on({self.device()}, [&] { return self.reshape(shape); });
          },
          nb::sig("def reshape(self, *shape: int | collections.abc.Sequence[int]) -> Tensor"),
          "One extent may be -1. It copies only if no view has that shape.")
      .def("contiguous",
           [](const Tensor& self) {
             return run_on({self.device()}, [&] { return self.contiguous(); });
           })
      .def(
          "to",
          [](const Tensor& self, nb::handle name) {
            const Device target = device_from(name);
            return run_on({self.device(), target}, [&] { return self.to(target); });
          },
          "device"_a, nb::sig("def to(self, device: str) -> Tensor"),
          "The same values on a device, still quantized and packed if they were.");
}

void bind_operators(nb::class_<Tensor>& type) {
  enum class Form : std::uint8_t { plain, reflected, in_place };
  const auto bind = [&](const std::string& method, const char* op_name, Form form) {
    const std::string signature =
        "def " + method + "(self, other: tensoryard._types.TensorLike | float, /) -> Tensor";
    type.def(
        method.c_str(),
        [&op = find_op(op_name), form](nb::handle self, nb::handle other) {
          if (as_tensor(other) == nullptr && PyNumber_Check(other.ptr()) == 0 &&
              !nb::hasattr(other, "__dlpack__")) {
            return nb::borrow(Py_NotImplemented);
          }
          return form == Form::reflected
                     ? call_op(op, other, self)
                     : call_op(op, self, other, form == Form::in_place ? self : nb::handle());
        },
        nb::arg().none(), nb::sig(signature.c_str()));
  };
  for (const auto& [stem, op] : {std::pair<std::string, const char*>{"add", "add"},
                                 {"sub", "sub"},
                                 {"mul", "mul"},
                                 {"truediv", "div"},
                                 {"pow", "pow"},
                                 {"matmul", "matmul"}}) {
    bind("__" + stem + "__", op, Form::plain);
    bind("__r" + stem + "__", op, Form::reflected);
    bind("__i" + stem + "__", op, Form::in_place);
  }
  for (const char* op : {"eq", "ne", "lt", "le", "gt", "ge"}) {
    bind(std::string("__") + op + "__", op, Form::plain);
  }
  for (const char* op : {"neg", "abs"}) {
    const std::string method = std::string("__") + op + "__";
    type.def(
        method.c_str(), [&op = find_op(op)](nb::handle self) { return call_op(op, self); },
        nb::sig(("def " + method + "(self) -> Tensor").c_str()));
  }
  type.attr("__array_priority__") = 100;  // so that an array leaves `array + tensor` to these
}

void bind_reading(nb::class_<Tensor>& type) {
  type.def("numpy", to_numpy, nb::sig("def numpy(self) -> tensoryard._types.Array"),
           "The values: the same memory if NumPy can view it. A dtype that it lacks becomes f32.")
      .def(
          "__array__",
          [](const Tensor& self, nb::handle dtype, nb::handle copy) {
            return nb::module_::import_("numpy").attr("asarray")(to_numpy(self), dtype,
                                                                 "copy"_a = copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none(),
          nb::sig("def __array__(self, dtype: object = None, copy: bool | None = None) -> "
                  "tensoryard._types.Array"))
      .def("item", only_value, nb::sig("def item(self) -> typing.Any"), "The only element.")
      .def("__bool__", [](const Tensor& self) { return nb::bool_(only_value(self)); })
      .def("__int__", [](const Tensor& self) { return nb::int_(only_value(self)); })
      .def("__float__", [](const Tensor& self) { return nb::float_(only_value(self)); })
      .def("__repr__", describe);
}

void bind_makers(nb::module_& module) {
  for (const auto& [name, make] : {std::pair{"empty", &empty}, {"zeros", &zeros}}) {
    const std::string signature = std::string("def ") + name +
                                  "(shape: collections.abc.Sequence[int], dtype: str = 'f32', "
                                  "device: str | None = None) -> Tensor";
    module.def(
        name,
        [make = make](nb::handle extents, std::string_view dtype, nb::handle where) {
          const Shape shape = shape_from(extents);
          const Device device = device_from(where);
          return run_on({device}, [&] { return make(shape, dtype_named(dtype), device); });
        },
        "shape"_a, "dtype"_a = "f32", "device"_a = nb::none(), nb::sig(signature.c_str()));
  }
  module.def(
      "from_blocks",
      [](nb::handle object, std::string_view type_name) {
        const Tensor given = tensor_from(object);
        const Dtype dtype = dtype_named(type_name);
        if (given.dtype() != u8 || given.rank() == 0 ||
            given.extent(-1) % info(dtype).block_bytes != 0) {
          throw Error(ErrorCode::shape, "from_blocks: data is " + to_string(given) +
                                            "; it must be u8, in rows of whole blocks of " +
                                            std::to_string(info(dtype).block_bytes) + " bytes");
        }
        Shape shape = given.shape();
        shape[shape.rank() - 1] =
            given.extent(-1) / info(dtype).block_bytes * info(dtype).block_length;
        return run_on({given.device()}, [&] {
          Tensor blocks = empty(shape, dtype, given.device());
          copy(given, {.out = blocks.bytes()});
          return blocks;
        });
      },
      "data"_a, "dtype"_a,
      nb::sig("def from_blocks(data: tensoryard._types.TensorLike, dtype: str) -> Tensor"),
      "The reverse of Tensor.bytes: a copy of rows of u8, read as blocks of a dtype.");
  module.def(
      "pack",
      [](nb::handle object) {
        const Tensor weights = tensor_from(object);
        return run_on({weights.device()}, [&] { return pack(weights); });
      },
      "weights"_a, nb::sig("def pack(weights: tensoryard._types.TensorLike) -> Tensor"),
      "The same values, read-only, in the layout that `linear` is fastest on.");
}

}  // namespace

nb::tuple to_tuple(const Shape& shape) {
  return nb::tuple(nb::cast(std::vector(shape.begin(), shape.end())));
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> type(module, "Tensor", "A view of shared storage, on any device.",
                          nb::is_final(), nb::pooled());
  tensor_type = type;
  type.def_prop_ro(
          "shape", [](const Tensor& self) { return to_tuple(self.shape()); },
          nb::sig("def shape(self) -> tuple[int, ...]"))
      .def_prop_ro(
          "strides", [](const Tensor& self) { return to_tuple(self.strides()); },
          nb::sig("def strides(self) -> tuple[int, ...]"), "In elements.")
      .def_prop_ro("ndim", &Tensor::rank)
      .def_prop_ro("dtype", [](const Tensor& self) { return name(self.dtype()); })
      .def_prop_ro("device", [](const Tensor& self) { return self.device().name(); })
      .def_prop_ro("is_packed", &Tensor::is_packed)
      .def_prop_ro("is_read_only", &Tensor::is_read_only);
  bind_views(type);
  bind_operators(type);
  bind_reading(type);
  bind_dlpack(module, type);
  bind_makers(module);
}

}  // namespace tensoryard::python
