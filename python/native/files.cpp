// Opening and saving files, and their metadata as Python's values.
#include <nanobind/stl/filesystem.h>

#include "native.hpp"

namespace tensoryard::python {
namespace {

/// Bytes that are not UTF-8 survive the way there and back, as in a file's name.
nb::object to_python(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

std::string text_from(nb::handle text) {
  const nb::bytes bytes(text.attr("encode")("utf-8", "surrogateescape"));
  return {bytes.c_str(), bytes.size()};
}

template <class T>
nb::object to_python(const T& value) {
  if constexpr (std::is_same_v<T, MetadataValue>) {
    return std::visit([](const auto& held) { return to_python(held); }, value.value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    return nb::cast(value);
  } else {
    nb::list items;
    for (const typename T::value_type& item : value) {
      items.append(to_python(item));
    }
    return items;
  }
}

/// As an array of the first of these types that holds them all.
template <class T, class... Others>
MetadataValue array_of(const std::vector<MetadataValue>& items) {
  std::vector<T> values;
  for (const MetadataValue& item : items) {
    const std::optional<T> held = item.as<T>();
    if (!held || (std::is_same_v<T, float> && !std::holds_alternative<float>(item.value))) {
      if constexpr (sizeof...(Others) > 0) {
        return array_of<Others...>(items);
      }
      throw nb::type_error("a list in metadata must hold one kind of value");
    }
    values.push_back(*held);
  }
  return {std::move(values)};
}

/// Numbers take the types that GGUF's own keys have, if those hold them exactly.
MetadataValue metadata_from(nb::handle value) {
  if (PyBool_Check(value.ptr())) {
    return {nb::cast<bool>(value)};
  }
  if (PyUnicode_Check(value.ptr())) {
    return {text_from(value)};
  }
  if (PyFloat_Check(value.ptr())) {
    const auto wide = nb::cast<double>(value);
    const auto narrow = static_cast<float>(wide);
    return narrow == wide ? MetadataValue{narrow} : MetadataValue{wide};
  }
  if (std::int64_t wide = 0; PyLong_Check(value.ptr()) && nb::try_cast(value, wide)) {
    return std::in_range<std::uint32_t>(wide) ? MetadataValue{static_cast<std::uint32_t>(wide)}
                                              : MetadataValue{wide};
  }
  if (std::uint64_t huge = 0; PyLong_Check(value.ptr()) && nb::try_cast(value, huge)) {
    return {huge};
  }
  if (!is_list(value)) {
    nb::raise_type_error("metadata cannot hold %s", nb::repr(value).c_str());
  }
  if (Py_EnterRecursiveCall(" in metadata") != 0) {
    throw nb::python_error();
  }
  const std::shared_ptr<void> leave(nullptr, [](void*) { Py_LeaveRecursiveCall(); });
  std::vector<MetadataValue> items;
  bool is_nested = nb::len(value) > 0;
  for (const nb::handle item : value) {
    is_nested &= is_list(item);
    items.push_back(metadata_from(item));
  }
  if (is_nested) {
    return {std::move(items)};
  }
  return array_of<std::int32_t, std::int64_t, std::uint64_t, float, double, bool, std::string>(
      items);
}

void save_file(const std::filesystem::path& path, nb::handle tensors, nb::handle metadata) {
  NamedTensors named;
  std::vector<Device> devices;
  for (const nb::handle key : tensors) {
    const Tensor& tensor = named.emplace_back(text_from(key), tensor_from(tensors[key])).second;
    if (!std::ranges::contains(devices, tensor.device())) {
      devices.push_back(tensor.device());
    }
  }
  Metadata values;
  for (const nb::handle key : metadata.is_none() ? nb::tuple() : nb::borrow(metadata)) {
    values[text_from(key)] = metadata_from(metadata[key]);
  }
  run(devices, [&] { save(path, named, values); });
}

}  // namespace

void bind_files(nb::module_& module) {
  nb::class_<File>(module, "_File")
      .def(
          "__init__",
          [](File* self, const std::filesystem::path& path) {
            new (self) File(run_on({}, [&path, owner = runtime()] { return owner.open(path); }));
          },
          nb::sig("def __init__(self, path: str | os.PathLike[str], /) -> None"))
      .def("at", [](const File& self, const nb::str& name) { return self.at(text_from(name)); })
      .def(
          "names",
          [](const File& self) {
            nb::list names;
            for (const FileEntry& entry : self.entries()) {
              names.append(to_python(entry.name));
            }
            return names;
          },
          nb::sig("def names(self) -> list[str]"))
      .def(
          "metadata",
          [](const File& self) {
            nb::dict values;
            for (const auto& [key, value] : self.metadata()) {
              values[to_python(key)] = to_python(value);
            }
            return values;
          },
          nb::sig("def metadata(self) -> dict[str, typing.Any]"));
  module.def("save", save_file, "path"_a, "tensors"_a, "metadata"_a = nb::none(),
             nb::sig("def save(path: str | os.PathLike[str], "
                     "tensors: collections.abc.Mapping[str, tensoryard._types.TensorLike], "
                     "metadata: collections.abc.Mapping[str, object] | None = None) -> None"),
             "Writes a .gguf or .safetensors file, which appears only when whole.");
}

}  // namespace tensoryard::python
