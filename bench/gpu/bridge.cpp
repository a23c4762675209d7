// Tensoryard for bench.py, through ctypes: ops by name on PyTorch's memory and stream.
#include <print>
#include <tensoryard/tensoryard.hpp>

namespace ty = tensoryard;

namespace {

struct Session {
  explicit Session(const char* name) : device(runtime.device(name)) {}

  ty::Runtime runtime;
  ty::Device device;
  std::optional<ty::StreamScope> scope;
};

/// Null on failure, with the reason on standard error.
template <class Body>
auto reporting(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const ty::Error& error) {
    std::println(stderr, "tensoryard: {}", error.what());
    return nullptr;
  }
}

}  // namespace

// What these return lives until the process ends.
extern "C" {

TY_API Session* open_session(const char* device, void* stream) {
  return reporting([&] {
    auto session = std::make_unique<Session>(device);
    session->scope.emplace(session->device.wrap_stream(stream));
    return session.release();
  });
}

TY_API ty::Tensor* borrow(Session* session, void* data, const char* dtype,
                          const std::int64_t* shape, std::size_t rank) {
  return reporting([&] {
    return new ty::Tensor(
        ty::borrow(data, std::span(shape, rank), ty::dtype_named(dtype), session->device));
  });
}

/// Quantizing is slow, so the weights are `repeats` copies of a few rows, one after another.
TY_API ty::Tensor* repeat_quantized(Session* session, const ty::Tensor* rows, const char* format,
                                    std::int64_t repeats, bool packs) {
  return reporting([&] {
    const ty::Device& device = session->device;
    const ty::Dtype dtype = ty::dtype_named(format);
    const ty::Tensor sample =
        rows->dtype() == dtype
            ? *rows
            : ty::quantize(rows->to(session->runtime.cpu()), {.dtype = dtype}).to(device);
    const ty::Tensor weights =
        ty::empty({repeats * rows->extent(0), rows->extent(1)}, dtype, device);
    ty::copy(sample.bytes(), {.out = weights.bytes().reshape({repeats, rows->extent(0), -1})});
    return new ty::Tensor(packs ? ty::pack(weights) : weights);
  });
}

TY_API ty::Tensor* split_rows(const ty::Tensor* rows, std::int64_t parts) {
  return reporting([&] { return new ty::Tensor(rows->reshape({parts, -1, rows->extent(1)})); });
}

/// Before any packing.
TY_API std::int64_t stored_bytes(const ty::Tensor* tensor) {
  return ty::byte_size(tensor->dtype(), tensor->count());
}

TY_API ty::Tensor* run(const char* op, const ty::Tensor* const* operands, std::size_t count,
                       ty::Tensor* out, int times) {
  return reporting([&] {
    std::vector<ty::Value> values;
    for (const ty::Tensor* operand : std::span(operands, count)) {
      values.emplace_back(*operand);
    }
    for (int time = 0; time < times; ++time) {
      ty::call(op, values, {{"dtype", out->dtype()}, {"out", *out}});
    }
    return out;
  });
}
}
