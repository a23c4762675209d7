// Times one call of an op from C and from C++, on the memory of the caller's tensors.
#include <tensoryard/tensoryard.h>

#include <chrono>
#include <deque>
#include <tensoryard/tensoryard.hpp>

namespace {

namespace ty = tensoryard;

/// A TyArgument, but for its tensor and shape. A tensor's dtype is in `text`.
struct Given {
  TyArgument argument;
  void* data;
  TyShape shape, strides;
};

/// The first result goes to `values` as f32, unless that is null.
struct Work {
  const char* op;
  const Given* given;
  std::int64_t given_count, calls;
  float* values;
  std::int64_t value_count;

  [[nodiscard]] std::span<const Given> all() const { return {given, given + given_count}; }
};

double seconds_of(std::int64_t calls, auto call) {
  const auto start = std::chrono::steady_clock::now();
  for (std::int64_t index = 0; index < calls; ++index) {
    call();
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void check(TyCode code) {
  if (code != TY_SUCCESS) {
    throw std::runtime_error(ty_last_error());
  }
}

const TyDevice* c_device() {
  static const TyDevice* const host = [] {
    TyRuntime* runtime = nullptr;
    TyDevice* device = nullptr;
    check(ty_runtime_new(nullptr, &runtime));
    check(ty_device_get(runtime, "cpu", &device));
    ty_runtime_free(runtime);
    return device;
  }();
  return host;
}

ty::Shape shape_of(const TyShape& shape) { return std::span(shape.values).first(shape.rank); }

}  // namespace

extern "C" [[gnu::visibility("default")]] double seconds_from_c(const Work* work) {
  std::vector<TyArgument> arguments;
  std::vector<std::shared_ptr<TyTensorRef>> tensors;
  for (const Given& given : work->all()) {
    TyArgument& argument = arguments.emplace_back(given.argument);
    argument.shape = &given.shape;
    if (argument.kind == TY_ARG_TENSOR) {
      const TyMemory memory{.buffer = given.data, .strides = &given.strides};
      TyTensorRef* tensor = nullptr;
      check(ty_borrow(&memory, &given.shape, argument.text, c_device(), &tensor));
      argument.tensor = tensors.emplace_back(tensor, ty_tensor_free).get();
    }
  }
  if (tensors.empty()) {
    arguments.push_back({.name = "device", .kind = TY_ARG_DEVICE, .device = c_device()});
  }
  const int result_count = ty::find_op(work->op).result_count;
  return seconds_of(work->calls, [&] {
    std::array<TyTensorRef*, 2> results{};
    check(ty_call(work->op, arguments.data(), static_cast<std::int32_t>(arguments.size()),
                  results.data(), result_count));
    if (work->values != nullptr) {
      check(ty_read(results[0], "f32", work->values, work->value_count * sizeof(float)));
    }
    std::for_each_n(results.begin(), result_count, ty_tensor_free);
  });
}

extern "C" [[gnu::visibility("default")]] double seconds_from_cpp(const Work* work) {
  static const ty::Device host = ty::Runtime().cpu();
  std::vector<ty::Argument> arguments;
  std::deque<ty::Tensor> tensors;
  for (const auto& [argument, data, shape, strides] : work->all()) {
    auto& [name, value] = arguments.emplace_back();
    name = argument.name != nullptr ? argument.name : "";
    switch (argument.kind) {
      case TY_ARG_INTEGER: value = ty::Scalar(argument.integer); break;
      case TY_ARG_REAL: value = ty::Scalar(argument.real); break;
      case TY_ARG_TEXT: value = std::string_view(argument.text); break;
      case TY_ARG_SHAPE: value = shape_of(shape); break;
      default:
        value =
            &tensors.emplace_back(ty::borrow(data, shape_of(shape), ty::dtype_named(argument.text),
                                             host, {.strides = shape_of(strides)}));
    }
  }
  if (tensors.empty()) {
    arguments.push_back({"device", &host});
  }
  const ty::OpInfo& op = ty::find_op(work->op);
  return seconds_of(work->calls, [&] {
    const std::array results = ty::call(op, arguments);
    if (work->values != nullptr) {
      std::ranges::copy(results[0].to_vector<float>(), work->values);
    }
  });
}
