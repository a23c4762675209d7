// The C API: tensors and ops.
#include <ranges>

#include "c_api/handles.hpp"
#include "runtime/device_state.hpp"
#include "tensor/storage.hpp"

using namespace tensoryard;
using namespace internal;

namespace {

static_assert(std::size(TyShape{}.values) == Shape::max_rank);

Dtype given_dtype(const char* name) { return dtype_named(given_text(name, "dtype")); }

TyShape to_c(const Shape& shape) {
  TyShape result{.rank = shape.rank()};
  std::ranges::copy(shape, result.values);
  return result;
}

/// Stores a new handle to what `derive` makes of a tensor.
TyCode give_derived(const TyTensorRef* tensor, TyTensorRef** result, auto derive) {
  return give(result, [&] { return derive(given<const Tensor>(tensor, "tensor")); });
}

decltype(Argument::value) value_of(const TyArgument& argument) {
  switch (argument.kind) {
    case TY_ARG_TENSOR: return argument.tensor;
    case TY_ARG_INTEGER: return Scalar(argument.integer);
    case TY_ARG_REAL: return Scalar(argument.real);
    case TY_ARG_FLAG: return Scalar(argument.integer != 0);
    case TY_ARG_TEXT: return given_text(argument.text, "an argument's text");
    case TY_ARG_SHAPE: return given_shape(argument.shape, "an argument's shape");
    case TY_ARG_DEVICE: return &given<const Device>(argument.device, "an argument's device");
    default: fail(ErrorCode::argument, "{} is not a kind of argument", argument.kind);
  }
}

boost::container::small_vector<Argument, 8> given_arguments(const TyArgument* first,
                                                            std::int32_t count) {
  boost::container::small_vector<Argument, 8> arguments;
  for (const TyArgument& argument : given_array(first, count, "arguments")) {
    arguments.push_back({argument.name != nullptr ? argument.name : "", value_of(argument)});
  }
  return arguments;
}

}  // namespace

TyCode ty_empty(const TyShape* shape, const char* dtype, const TyDevice* device,
                TyTensorRef** tensor) {
  return give(tensor, [&] {
    return empty(given_shape(shape, "shape"), given_dtype(dtype), given(device, "device"));
  });
}

TyCode ty_from_bytes(const void* bytes, size_t size, const TyShape* shape, const char* dtype,
                     const TyDevice* device, TyTensorRef** tensor) {
  return give(tensor, [&] {
    return from_bytes(given_array(static_cast<const std::byte*>(bytes), size, "bytes"),
                      given_shape(shape, "shape"), given_dtype(dtype), given(device, "device"));
  });
}

TyCode ty_borrow(const TyMemory* memory, const TyShape* shape, const char* dtype,
                 const TyDevice* device, TyTensorRef** tensor) {
  return give(tensor, [&] {
    BorrowOptions options{.byte_offset = given(memory, "memory").byte_offset,
                          .read_only = memory->is_read_only != 0};
    if (memory->strides != nullptr) {
      options.strides = given_shape(memory->strides, "strides");
    }
    if (memory->release != nullptr) {
      options.release = [release = memory->release, owner = memory->owner] { release(owner); };
    }
    return borrow(memory->buffer, given_shape(shape, "shape"), given_dtype(dtype),
                  given(device, "device"), std::move(options));
  });
}

void ty_tensor_free(TyTensorRef* tensor) { delete tensor; }

TyCode ty_tensor_info(const TyTensorRef* tensor, TyTensorInfo* info) {
  return guarded([&] {
    const Tensor& view = given(tensor, "tensor");
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): each name ends in a zero
    given(info, "info") = {.dtype = name(view.dtype()).data(),
                           .device = device_of(view)->name.c_str(),
                           .shape = to_c(view.shape()),
                           .strides = to_c(view.strides()),
                           .offset = view.offset(),
                           .is_read_only = view.is_read_only() ? 1 : 0,
                           .is_packed = view.is_packed() ? 1 : 0};
  });
}

TyCode ty_read(const TyTensorRef* tensor, const char* dtype, void* values, size_t size) {
  return guarded([&] {
    const Tensor& source = given(tensor, "tensor");
    const Dtype wanted = given_dtype(dtype);
    if (is_quantized(wanted)) {
      fail(ErrorCode::dtype, "read: dtype is {}; it must be dense", wanted);
    }
    if (const std::int64_t needed = byte_size(wanted, source.count());
        std::cmp_not_equal(needed, size)) {
      fail(ErrorCode::shape, "read: {} takes {} bytes as {}, but size is {}", source, needed,
           wanted, size);
    }
    Access::read(source, wanted, values);
  });
}

TyCode ty_slice(const TyTensorRef* tensor, int32_t axis, int64_t start, int64_t stop, int64_t step,
                TyTensorRef** view) {
  return give_derived(tensor, view,
                      [&](const Tensor& x) { return x.slice(axis, {start, stop, step}); });
}

TyCode ty_select(const TyTensorRef* tensor, int32_t axis, int64_t index, TyTensorRef** view) {
  return give_derived(tensor, view, [&](const Tensor& x) { return x.select(axis, index); });
}

TyCode ty_permute(const TyTensorRef* tensor, const TyShape* order, TyTensorRef** view) {
  return give_derived(tensor, view,
                      [&](const Tensor& x) { return x.permute(given_shape(order, "order")); });
}

TyCode ty_broadcast_to(const TyTensorRef* tensor, const TyShape* shape, TyTensorRef** view) {
  return give_derived(tensor, view,
                      [&](const Tensor& x) { return x.broadcast_to(given_shape(shape, "shape")); });
}

TyCode ty_as_strided(const TyTensorRef* tensor, const TyShape* shape, const TyShape* strides,
                     int64_t offset, TyTensorRef** view) {
  return give_derived(tensor, view, [&](const Tensor& x) {
    return x.as_strided(given_shape(shape, "shape"), given_shape(strides, "strides"), offset);
  });
}

TyCode ty_reshape(const TyTensorRef* tensor, const TyShape* shape, TyTensorRef** result) {
  return give_derived(tensor, result,
                      [&](const Tensor& x) { return x.reshape(given_shape(shape, "shape")); });
}

TyCode ty_to(const TyTensorRef* tensor, const TyDevice* device, TyTensorRef** result) {
  return give_derived(tensor, result,
                      [&](const Tensor& x) { return x.to(given(device, "device")); });
}

TyCode ty_pack(const TyTensorRef* weights, TyTensorRef** result) {
  return give_derived(weights, result, pack);
}

TyCode ty_call(const char* op, const TyArgument* arguments, int32_t argument_count,
               TyTensorRef** results, int32_t result_count) {
  return guarded([&] {
    const OpInfo& info = find_op(given_text(op, "op"));
    const auto places = given_array(results, result_count, "results");
    if (result_count != info.result_count) {
      fail(ErrorCode::argument, "{}: result_count is {}; it must be {}", op, result_count,
           info.result_count);
    }
    const auto bound = given_arguments(arguments, argument_count);
    std::array made = call(info, {bound.data(), bound.size()});
    std::array<std::unique_ptr<TyTensorRef>, 2> handles;  // so that it gives all or none
    for (auto&& [handle, tensor] :
         std::views::zip(handles, made) | std::views::take(result_count)) {
      handle = std::make_unique<TyTensorRef>(std::move(tensor));
    }
    for (int index = 0; index < result_count; ++index) {
      places[index] = handles[index].release();
    }
  });
}

TyCode ty_explain(const char* op, const TyArgument* arguments, int32_t argument_count,
                  char** text) {
  return give_text(text, [&] {
    const auto bound = given_arguments(arguments, argument_count);
    return to_string(explain(find_op(given_text(op, "op")), {bound.data(), bound.size()}));
  });
}

TyCode ty_capture(TyWork work, void* context, TyGraph** graph) {
  return give(graph, [&] { return capture([&] { run_work(work, context); }); });
}

TyCode ty_graph_replay(const TyGraph* graph) {
  return guarded([&] { given(graph, "graph").replay(); });
}

void ty_graph_free(TyGraph* graph) { delete graph; }

TyCode ty_import(const TyRuntime* runtime, const TyExchange* exchange, TyTensorRef** tensor) {
  if ((runtime == nullptr || tensor == nullptr) && exchange != nullptr &&
      exchange->release != nullptr) {
    exchange->release(exchange->owner);
  }
  return give(tensor, [&] {
    return import_tensor(given(runtime, "runtime"), given(exchange, "the DLPack tensor"));
  });
}

TyCode ty_export(const TyTensorRef* tensor, int32_t marks_read_only, TyExchange* made) {
  return guarded([&] {
    TyExchange& place = given(made, "the place for the result");
    place = export_tensor(given(tensor, "tensor"), marks_read_only != 0);
  });
}
