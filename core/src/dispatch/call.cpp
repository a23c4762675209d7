#include "dispatch/call.hpp"

#include <tensoryard/sdk/view.hpp>

#include "dispatch/context.hpp"
#include "runtime/device_state.hpp"
#include "tensor/layout.hpp"

namespace tensoryard::internal {

Call::Call(const Op& op, std::span<const Operand> given, const Tensor& out,
           std::optional<Dtype> dtype, const std::optional<Device>& requested)
    : op(&op),
      operands(given.size(), boost::container::default_init),
      out(out ? &out : nullptr),
      asked_dtype(dtype) {
  for (int index = 0; index < operand_count(); ++index) {
    const Tensor* const tensor = given[index].tensor();
    operands[index] = tensor != nullptr && *tensor ? tensor : nullptr;
    if (has(index)) {
      place(device_of(*tensor));
      check_kind(index);
    } else {
      const OperandInfo& info = operand_info(index);
      require(tensor == nullptr || info.is_optional, ErrorCode::argument, "{} is missing",
              info.name);
      require(tensor != nullptr || info.takes_scalar, ErrorCode::argument,
              "{} is a number; it must be a tensor", info.name);
    }
  }
  if (out) {
    place(device_of(out));
  }
  if (requested) {
    place(Access::state(*requested));
    require(*device == Access::state(*requested), ErrorCode::device,
            "device is {}, but a tensor is on {}", requested->name(), (*device)->name);
  }
  require(device != nullptr, ErrorCode::argument,
          "with no tensor among its operands, it needs `device` or `out`");
  require(!dtype || is_known(*dtype), ErrorCode::dtype, "`dtype` is not the code of a dtype");
  for (int index = 0; index < operand_count(); ++index) {
    if (const std::optional<Scalar>& scalar = given[index].scalar()) {
      replace(index, *scalar);
    }
  }
  for (std::size_t option = 0; option < op.info.options.size(); ++option) {
    const std::optional<Scalar>& fallback = op.info.options[option].default_value;
    options[option] = fallback ? fallback->value() : TyValue{};
  }
}

Call::Call(const Call& call, std::span<const Tensor> adapted, const DevicePointer& device)
    : op(call.op),
      options(call.options),
      given_options(call.given_options),
      moved_options(call.moved_options),
      device(&device),
      shape(call.shape),
      dtype(call.dtype),
      working(call.working),
      quantized_as(call.quantized_as),
      second(call.second) {
  for (const Tensor& tensor : adapted) {
    operands.push_back(tensor ? &tensor : nullptr);
  }
}

inline void Call::place(const DevicePointer& candidate) {
  if (device == nullptr) {
    device = &candidate;
  } else if (candidate != *device) {
    place_among_others(candidate);
  }
}

void Call::place_among_others(const DevicePointer& candidate) {
  require(&candidate->runtime == &(*device)->runtime, ErrorCode::device,
          "tensors are on {} and on {} of another runtime; move one with `to`", (*device)->name,
          candidate->name);
  require(candidate->is_host() || (*device)->is_host(), ErrorCode::device,
          "tensors are on both {} and {}; move one with `to`", (*device)->name, candidate->name);
  if (!candidate->is_host()) {
    device = &candidate;
  }
}

void Call::check_kind(int index) const {
  using Kind = OperandInfo::Kind;
  const OperandInfo& info = operand_info(index);
  const Tensor& tensor = *operands[index];
  const auto must_be = [&](bool holds, const char* wanted) {
    require(holds, ErrorCode::dtype, "{} is {}; it must be {}", info.name, tensor, wanted);
  };
  switch (info.kind) {
    case Kind::values: break;
    case Kind::floats: must_be(tensor.dtype() >= f8_e4m3, "float or quantized"); break;
    case Kind::ids: must_be(is_integer(tensor.dtype()), "of an integer dtype"); break;
    case Kind::condition: must_be(tensor.dtype() == boolean, "bool"); break;
  }
}

void Call::refuse(ErrorCode code, fmt::string_view text, fmt::format_args args) const {
  fail(code, "{}: {}", op->info.name, minding_heap([&] { return fmt::vformat(text, args); }));
}

std::string Call::describe(int index) const {
  const Tensor& tensor = *operands[index];
  if (is_scalar(index)) {
    return fmt::format("{}: {}", operand_info(index).name, scalar_of(tensor).value().real);
  }
  return fmt::format("{}: {}{}", operand_info(index).name, tensor.is_packed() ? "packed " : "",
                     tensor);
}

std::string Call::describe() const {
  std::vector<std::string> parts;
  for (int index = 0; index < operand_count(); ++index) {
    if (has(index)) {
      parts.push_back(describe(index));
    }
  }
  return fmt::format("{}({})", op->info.name, fmt::join(parts, ", "));
}

void Call::set(int option, const Scalar& value) {
  const OptionInfo& info = op->info.options[option];
  const TyValue& given = value.value();
  if (info.kind == OptionInfo::Kind::choice &&
      (given.integer < 0 || given.integer >= std::ssize(info.choices))) {
    const std::string choices =
        minding_heap([&] { return fmt::format("{}", fmt::join(info.choices, ", ")); });
    fail(ErrorCode::argument, "{}: {} must be one of: {}", op->info.name, info.name, choices);
  }
  options[option] = given;
  given_options |= 1U << option;
  if (!info.default_value || info.default_value->value().real != given.real) {
    moved_options |= 1U << option;
  }
}

void Call::replace(int index, Tensor tensor) {
  replacements_[index] = std::move(tensor);
  operands[index] = &replacements_[index];
}

void Call::replace(int index, const Scalar& scalar) {
  const ContextScope at_once({});  // it needs memory, in a capture too
  Tensor tensor =
      allocate({}, scalar.dtype(), (*device)->is_host() ? *device : host_of(*device), false);
  storage_of(tensor).by_value = 1;
  if (scalar.dtype() == f64) {
    *sdk::View(raw(tensor)).base<double>() = scalar.value().real;
  } else {
    sdk::View(raw(tensor)).write(0, scalar.value().integer);
  }
  replace(index, std::move(tensor));
}

Scalar scalar_of(const Tensor& operand) {
  const sdk::View view(raw(operand));
  if (operand.dtype() == f64) {
    return *view.base<double>();
  }
  const auto value = view.read<std::int64_t>(0);
  return operand.dtype() == i64 ? Scalar(value) : Scalar(value != 0);
}

void Call::broadcast(int index, const Shape& target) {
  if (!has(index)) {
    return;
  }
  const Tensor& tensor = *operands[index];
  if (!has_shape(tensor, target)) {
    require(internal::broadcast(tensor.shape(), target) == target,
            "{} is {}; it must broadcast to {}", operand_info(index).name, tensor, target);
    replace(index, tensor.broadcast_to(target));
  }
}

void Call::broadcast_all() {
  shape.assign(extents_of(*operands[0]));
  bool all_alike = true;
  for (int index = 1; index < operand_count(); ++index) {
    if (has(index) && !has_shape(*operands[index], shape)) {
      all_alike = false;
      const std::optional<Shape> both = internal::broadcast(shape, operands[index]->shape());
      require(both.has_value(), "{} is {}, which does not broadcast with {}",
              operand_info(index).name, *operands[index], shape);
      shape = both.value_or(shape);
    }
  }
  for (int index = 0; !all_alike && index < operand_count(); ++index) {
    broadcast(index, shape);
  }
}

Dtype Call::value_dtype(int index) const {
  const Dtype own = operands[index]->dtype();
  if (!is_quantized(own)) {
    return promote(own, own);
  }
  Dtype dense = boolean;
  for (int other = 0; other < operand_count(); ++other) {
    if (has(other) && !is_scalar(other) && is_float(operands[other]->dtype())) {
      dense = promote(dense, operands[other]->dtype());
    }
  }
  return is_float(dense) ? dense : f32;
}

void Call::returns_float(Dtype natural) {
  dtype = working = asked_dtype.value_or(natural);
  require(is_float(dtype), ErrorCode::dtype, "dtype is {}; it must be a dense float", dtype);
}

void Call::returns_only(Dtype only) {
  dtype = asked_dtype.value_or(only);
  require(dtype == only, ErrorCode::dtype, "dtype is {}; the result can only be {}", dtype, only);
}

void Call::reads_quantized_like_the_rest() {
  for (int index = 0; index < operand_count(); ++index) {
    if (has(index) && is_quantized(operands[index]->dtype())) {
      quantized_as = value_dtype(index);
    }
  }
}

int Call::axis_option(int rank) {
  const int axis = checked_axis(op->info.name, options[0].integer, rank);
  options[0] = Scalar(axis).value();
  const std::optional<Scalar>& usual = op->info.options[0].default_value;
  if (usual && (usual->value().integer + rank) % rank == axis) {
    moved_options &= ~1U;
  }
  return axis;
}

}  // namespace tensoryard::internal
