// Three calls that other tensor libraries refuse, on the best device present.
#include <chrono>
#include <iostream>
#include <tensoryard/tensoryard.hpp>

namespace ty = tensoryard;

namespace {

/// Values in [-1, 1] with no simple pattern.
ty::Tensor noise(const ty::Shape& shape, const ty::Device& device) {
  const std::int64_t count = shape[0] * shape[1];
  const ty::Tensor angles = ty::arange(count, {.dtype = ty::f32, .device = device}) * 1e-4;
  return ty::sin(ty::sin(angles) * 9000).reshape(shape);
}

/// Prints an op's route, its error against the reference kernel, and its time.
void show(const char* op, const std::vector<ty::Tensor>& operands, const ty::Named& options,
          const ty::Device& device, const ty::Device& reference) {
  std::vector<ty::Value> on_device;
  std::vector<ty::Value> on_reference;
  for (const ty::Tensor& operand : operands) {
    on_device.emplace_back(operand.to(device));
    on_reference.emplace_back(operand.to(reference));
  }
  const ty::Tensor result = ty::call(op, on_device, options)[0].to(reference);
  const ty::Tensor error = ty::max(ty::abs(result - ty::call(op, on_reference, options)[0]));

  constexpr int calls = 20;
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) {
    ty::call(op, on_device, options);
  }
  device.wait();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::cout << to_string(ty::explain(op, on_device, options)) << "\n  largest error "
            << error.item<float>() << ", " << time.count() / calls << " ms\n\n";
}

}  // namespace

int main() try {
  const ty::Runtime runtime;
  const ty::Runtime oracle(ty::Config{.backend = {{"cpu", {{"kernels", "reference"}}}}});
  const ty::Device device = runtime.default_device();
  const ty::Device cpu = runtime.cpu();

  // A quantized table, looked up with strided 64-bit ids, straight to bf16.
  const ty::Tensor table = ty::quantize(noise({32000, 4096}, cpu), {.dtype = ty::q4_k});
  const ty::Tensor ids = ty::arange(32000, {.step = 50, .device = device}).reshape({4, 160});
  show("embedding", {table, ids.transpose(0, 1)}, {{"dtype", ty::bf16}}, device, oracle.cpu());

  // A diffusion transformer's nine modulation vectors, from a timestep that is not bf16.
  const ty::Tensor shifts = ty::cast(noise({9, 4096}, cpu), {.dtype = ty::bf16});
  show("ada_values", {shifts, noise({64, 36864}, cpu)}, {}, device, oracle.cpu());

  // A float op on a quantized tensor.
  show("silu", {table.slice(0, {.stop = 512})}, {}, device, oracle.cpu());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
