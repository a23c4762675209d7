// A function for each op, made from its definition.
#include <deque>

#include "native.hpp"

namespace tensoryard::python {
namespace {

/// As in "eps: float = 1e-06".
std::string parameter(const OptionInfo& option) {
  using Kind = OptionInfo::Kind;
  const TyValue fallback = option.default_value ? option.default_value->value() : TyValue{};
  std::string type;
  nb::object value = nb::none();
  switch (option.kind) {
    case Kind::integer: type = "int", value = nb::int_(fallback.integer); break;
    case Kind::number: type = "float", value = nb::float_(fallback.real); break;
    case Kind::flag: type = "bool", value = nb::bool_(fallback.integer != 0); break;
    case Kind::shape: type = "collections.abc.Sequence[int]"; break;
    case Kind::choice:
      type = std::string("typing.Literal") + nb::repr(nb::cast(option.choices)).c_str();
      value = nb::cast(option.choices[fallback.integer]);
      break;
  }
  const bool has_default = option.default_value && option.name != "precision";  // the config's
  return std::string(option.name) + ": " + type +
         (has_default ? std::string(" = ") + nb::repr(value).c_str() : " | None = None");
}

std::string signature(const OpInfo& op) {
  const std::string tensor = "tensoryard._types.TensorLike";
  const std::string out = "tensoryard._types.Out";
  std::string text = std::string(op.name) + "(";
  for (const OperandInfo& operand : op.operands) {
    text += std::string(operand.name) + ": " +
            (operand.repeats ? "collections.abc.Sequence[" + tensor + "], /"
                             : (operand.is_written ? out : tensor)) +
            (operand.takes_scalar ? " | float" : "") +
            (operand.is_optional ? " | None = None, " : ", ");
  }
  std::span options(op.options);
  if (op.operands.empty() && !options.empty()) {
    text += parameter(options[0]) + ", ";
    options = options.subspan(1);
  }
  text += "*, ";
  for (const OptionInfo& option : options) {
    text += parameter(option) + ", ";
  }
  return text + "dtype: str | None = None, device: str | None = None, out: " + out +
         " | None = None) -> " + (op.result_count == 1 ? out : "tuple[" + out + ", Tensor]");
}

nb::object checked(PyObject* made) {
  if (made == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(made);
}

/// nanobind would gather each call's arguments in a tuple and a dict, which takes as long as a
/// small op. So this is a plain C function, whose `self` holds the op.
PyObject* enter(PyObject* self, PyObject* const* values, Py_ssize_t positional, PyObject* names) {
  try {
    const std::size_t count = positional + (names != nullptr ? PyTuple_GET_SIZE(names) : 0);
    const auto* const op = *static_cast<const OpInfo**>(PyModule_GetState(self));
    return call_op(*op, {{values, count}, names}).release().ptr();
  } catch (...) {
    static const nb::handle translate = nb::cpp_function([] { throw; }).release();
    return PyObject_CallNoArgs(translate.ptr());
  }
}

/// Its docstring starts with its signature, where make_stubs.py finds it.
nb::object function_for(const OpInfo& op, nb::handle module_name) {
  // With a module for `self`, Python prints and pickles it as a function, not as a method.
  static PyModuleDef holder{PyModuleDef_HEAD_INIT, "tensoryard", nullptr, sizeof(void*)};
  struct Definition {
    std::string name, doc;
    PyMethodDef method;
  };
  static auto& definitions = *new std::deque<Definition>();
  auto& [name, doc, method] = definitions.emplace_back(
      Definition{std::string(op.name), signature(op) + "\n\n" + std::string(op.summary)});
  method = {name.c_str(), reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(enter)),
            METH_FASTCALL | METH_KEYWORDS, doc.c_str()};
  const nb::object self = checked(PyModule_Create(&holder));
  *static_cast<const OpInfo**>(PyModule_GetState(self.ptr())) = &op;
  return checked(PyCFunction_NewEx(&method, self.ptr(), module_name.ptr()));
}

const OpInfo& op_named(std::string_view name) {
  runtime();  // which loads the plugins' own
  return find_op(name);
}

Explanation explain_call(std::string_view name, const nb::args& operands, const nb::kwargs& named) {
  const nb::tuple values(operands + nb::tuple(named.values()));
  return explain_op(op_named(name), {{PySequence_Fast_ITEMS(values.ptr()), values.size()},
                                     nb::tuple(named.keys())});
}

}  // namespace

void bind_ops(nb::module_& module) {
  for (const OpInfo* op : ops()) {
    module.attr(std::string(op->name).c_str()) = function_for(*op, nb::getattr(module, "__name__"));
  }
  module.def(
      "ops",
      [] {
        runtime();
        std::vector<std::string_view> names;
        std::ranges::transform(ops(), std::back_inserter(names), &OpInfo::name);
        return names;
      },
      "The names of all ops, those that plugins bring included.");
  module.def(
      "op",
      [](std::string_view name) {
        // Not in the module, since a plugin's op may be named like anything there.
        static auto& made = *new std::map<const OpInfo*, nb::object>();
        const OpInfo& op = op_named(name);
        nb::object& function = made[&op];
        return function = function.is_valid() ? function : function_for(op, nb::str("tensoryard"));
      },
      "name"_a, nb::sig("def op(name: str) -> collections.abc.Callable[..., typing.Any]"),
      "The function for an op, built in or brought by a plugin.");

  nb::class_<Explanation>(module, "Explanation", "What a call would do.")
      .def_prop_ro("dtype", [](const Explanation& self) { return name(self.dtype); })
      .def_prop_ro(
          "shape", [](const Explanation& self) { return to_tuple(self.shape); },
          nb::sig("def shape(self) -> tuple[int, ...]"))
      .def_prop_ro("is_native", &Explanation::is_native, "One kernel takes the call as it is.")
      .def("__repr__", [](const Explanation& self) { return to_string(self); });
  module.def(
      "explain", explain_call,
      nb::sig("def explain(op: str, /, *operands: object, **options: object) -> Explanation"),
      "The steps and kernels that a call would take. It runs nothing.");
}

}  // namespace tensoryard::python
