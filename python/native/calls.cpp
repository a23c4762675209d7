// Python's arguments as the library's, and its results as Python's.
#include <boost/container/small_vector.hpp>
#include <forward_list>

#include "native.hpp"

namespace tensoryard::python {
namespace {

/// Below this product of its operands' sizes, a call is too short to let go of the GIL for.
constexpr double short_call = 1 << 14;

std::optional<Scalar> number_from(nb::handle object) {
  if (PyBool_Check(object.ptr())) {
    return object.ptr() == Py_True;
  }
  if (PyFloat_Check(object.ptr())) {
    return PyFloat_AS_DOUBLE(object.ptr());
  }
  if (PyLong_Check(object.ptr())) {
    const std::int64_t value = PyLong_AsLongLong(object.ptr());
    if (value == -1 && PyErr_Occurred() != nullptr) {
      throw nb::python_error();
    }
    return value;
  }
  return std::nullopt;
}

/// Valid as long as the string is.
std::string_view text_of(nb::handle string) { return nb::cast<std::string_view>(string); }

/// They refer to Python's objects, which the caller keeps, and to what this holds.
class Arguments {
 public:
  Arguments(const OpInfo& op, Passed passed) : op_(op) {
    const std::size_t named = passed.names.is_valid() ? PyTuple_GET_SIZE(passed.names.ptr()) : 0;
    const std::size_t positional = passed.values.size() - named;
    for (std::size_t index = 0; index < positional; ++index) {
      add_positional(index, passed.values[index]);
    }
    for (std::size_t index = 0; index < named; ++index) {
      add_named(text_of(PyTuple_GET_ITEM(passed.names.ptr(), index)),
                passed.values[positional + index]);
    }
    if (!has_tensor_ && !device_) {
      add_device(nb::none());
    }
  }
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments() = default;

  [[nodiscard]] std::span<const Argument> all() const { return {all_.data(), all_.size()}; }
  /// Whether the call may take long, or involves a stream.
  [[nodiscard]] bool is_long() const { return size_ > short_call || !devices.empty(); }

  std::vector<Device> devices;  ///< those whose streams matter
  nb::handle written;           ///< the object that is the first result, if one is given
  bool must_wait = false;       ///< its owner would not wait for the call

 private:
  using Given = decltype(Argument::value);

  /// Copies only the alternative that is held: all of it would wait on the stores that made it.
  void add(std::string_view key, const Given& value) {
    Argument& argument = all_.emplace_back();
    argument.name = key;
    std::visit([&](const auto& held) { argument.value = held; }, value);
  }

  void add_positional(std::size_t index, nb::handle object) {
    if (op_.operands.empty()) {  // as in C++: fill(value) and arange(stop)
      if (op_.options.empty() || index > 0) {
        refuse("only its first option", " goes by position");
      }
      add_named(op_.options[0].name, object);
      return;
    }
    const OperandInfo& info = op_.operands[std::min(index, op_.operands.size() - 1)];
    if (info.repeats && is_list(object)) {
      // A copy, since another thread may change a list while the call runs.
      for (const nb::handle part : parts_.emplace_front(object)) {
        add({}, value_from(info.name, part));
      }
    } else if (object.is_none()) {
      add({}, static_cast<const Tensor*>(nullptr));
    } else {
      add({}, operand_from(info.name, object, info.is_written));
    }
  }

  void add_named(std::string_view key, nb::handle object) {
    if (object.is_none()) {
      return;
    }
    const auto operand = std::ranges::find(op_.operands, key, &OperandInfo::name);
    const auto option = std::ranges::find(op_.options, key, &OptionInfo::name);
    if (key == "device") {
      add_device(object);
    } else if (key.empty()) {
      refuse("a keyword", " is empty");
    } else if (key == "dtype" && !PyUnicode_Check(object.ptr())) {
      refuse(key, " must be a name, such as 'bf16'");
    } else if (option != op_.options.end() && option->kind == OptionInfo::Kind::shape) {
      const Shape shape = shape_from(object);
      std::ranges::for_each(shape, [&](std::int64_t extent) { grow(extent); });
      add(key, shape);
    } else {
      const bool is_written = key == "out" || (operand != op_.operands.end() &&
                                               operand->is_written && !written.is_valid());
      add(key, operand_from(key, object, is_written));
      if (const auto* const number = std::get_if<Scalar>(&all_.back().value);
          number != nullptr && number->dtype() == i64) {
        grow(number->value().integer);  // it may be an extent of the result
      }
    }
  }

  void add_device(nb::handle name) {
    add("device", &device_.emplace(device_from(name)));
    if (!device_->is_host()) {
      devices.push_back(*device_);
    }
  }

  Given operand_from(std::string_view key, nb::handle object, bool is_written) {
    if (is_written) {
      written = object;
    }
    return value_from(key, object);
  }

  Given value_from(std::string_view key, nb::handle object) {
    if (const Tensor* const tensor = as_tensor(object)) {
      return noted(*tensor);
    }
    if (const std::optional<Scalar> number = number_from(object)) {
      return *number;
    }
    if (PyUnicode_Check(object.ptr())) {
      return text_of(object);
    }
    bool shares_stream = true;
    const Hold hold =
        is_recording() ? Hold::owned : (object.is(written) ? Hold::to_write : Hold::to_read);
    if (Tensor tensor = try_import(object, hold, shares_stream)) {
      must_wait |= object.is(written) && !shares_stream;
      const Tensor& kept = imports_.size() < imports_.capacity()
                               ? imports_.emplace_back(std::move(tensor))
                               : more_imports_.emplace_front(std::move(tensor));
      return noted(kept);
    }
    if (PyNumber_Check(object.ptr()) != 0 && nb::hasattr(object, "item")) {  // one of NumPy's
      if (const std::optional<Scalar> number = number_from(object.attr("item")())) {
        return *number;
      }
    }
    refuse(key, std::string(" is a ") + nb::inst_name(object).c_str() +
                    "; it must be a tensor, a number or a name");
  }

  [[noreturn]] void refuse(std::string_view subject, const std::string& complaint) const {
    throw nb::type_error((std::string(op_.name) + ": " + std::string(subject) + complaint).c_str());
  }

  void grow(std::int64_t factor) {
    size_ *= static_cast<double>(std::max<std::int64_t>(factor, 1));
  }

  const Tensor* noted(const Tensor& tensor) {
    has_tensor_ = true;
    grow(tensor.count());
    if (!tensor.is_on_host() && devices.empty()) {
      devices.push_back(tensor.device());
    }
    return &tensor;
  }

  const OpInfo& op_;
  boost::container::small_vector<Argument, 8> all_;
  // Neither moves its tensors.
  boost::container::small_vector<Tensor, 6> imports_;
  std::forward_list<Tensor> more_imports_;
  std::forward_list<nb::tuple> parts_;
  std::optional<Device> device_;
  bool has_tensor_ = false;
  double size_ = 1;
};

nb::object to_python(Tensor&& tensor) {
  nb::object object = nb::inst_alloc(tensor_type);
  std::construct_at(nb::inst_ptr<Tensor>(object), std::move(tensor));
  nb::inst_mark_ready(object);
  return object;
}

}  // namespace

Shape shape_from(nb::handle extents) {
  if (PyLong_Check(extents.ptr())) {
    return shape_from(nb::make_tuple(extents));
  }
  std::vector<std::int64_t> values;
  if (!nb::try_cast(extents, values)) {
    nb::raise_type_error("%s is not a sequence of integers", nb::repr(extents).c_str());
  }
  return values;
}

nb::object call_op(const OpInfo& op, Passed passed) {
  const Arguments arguments(op, passed);
  const auto work = [&] {
    std::array results = call(op, arguments.all());
    if (arguments.must_wait) {
      results[0].device().stream().wait();
    }
    return results;
  };
  auto [first, second] = arguments.is_long() ? run_on(arguments.devices, work) : work();
  nb::object result =
      arguments.written.is_valid() ? nb::borrow(arguments.written) : to_python(std::move(first));
  return second ? nb::make_tuple(result, to_python(std::move(second))) : std::move(result);
}

nb::object call_op(const OpInfo& op, nb::handle first, nb::handle second, nb::handle out) {
  static const nb::handle out_name = nb::make_tuple("out").release();
  const std::array values{first.ptr(), second.is_valid() ? second.ptr() : out.ptr(), out.ptr()};
  return call_op(
      op, {std::span(values).first(1 + (second.is_valid() ? 1 : 0) + (out.is_valid() ? 1 : 0)),
           out.is_valid() ? out_name : nb::handle()});
}

Explanation explain_op(const OpInfo& op, Passed passed) {
  return explain(op, Arguments(op, passed).all());
}

}  // namespace tensoryard::python
