// One block of LTX-2's video stream in bf16, on random weights. It prints its time and its profile.
#include <CLI/CLI.hpp>
#include <chrono>
#include <cmath>
#include <iostream>
#include <print>
#include <random>
#include <tensoryard/tensoryard.hpp>

namespace {

namespace ty = tensoryard;

constexpr std::int64_t head_width = 128;

struct Request {
  std::int64_t heads = 32, tokens = 256, text_tokens = 128;
  std::string weights = "bf16", save_path;
  bool is_per_token = false;
};

/// The block's inputs and weights, by name.
class Tensors {
 public:
  Tensors(const Request& request, const ty::Runtime& runtime)
      : host_(runtime.cpu()), device_(runtime.default_device()) {
    const std::int64_t width = request.heads * head_width;
    add("x", {1, request.tokens, width}, 1);
    add("text", {1, request.text_tokens, width}, 1);
    add("timestep", {1, request.is_per_token ? request.tokens : 1, 9 * width}, 0.3);
    add("table", {9, width}, 0.3, ty::f32);
    const ty::Tensor angles = normal({request.tokens, head_width / 2}) * 3;
    all.emplace_back("cos", ty::cos(angles).to(device_));
    all.emplace_back("sin", ty::sin(angles).to(device_));
    const auto add_matrix = [&](const std::string& name, std::int64_t rows, std::int64_t columns) {
      add(name, {rows, columns}, 1 / std::sqrt(columns), ty::dtype_named(request.weights));
      all.back().second = ty::pack(all.back().second);
      add(name + ".bias", {rows}, 0.1);
    };
    for (const std::string stage : {"self.", "cross."}) {
      for (const char* name : {"query", "key", "value", "out"}) {
        add_matrix(stage + name, width, width);
      }
      add(stage + "query.norm", {width}, 1);
      add(stage + "key.norm", {width}, 1);
    }
    add_matrix("up", 4 * width, width);
    add_matrix("down", width, 4 * width);
  }

  const ty::Tensor& operator[](const std::string& name) const {
    return std::ranges::find(all, name, &ty::NamedTensors::value_type::first)->second;
  }

  ty::NamedTensors all;

 private:
  /// A long tensor repeats a sample, whose length divides no row.
  ty::Tensor normal(const ty::Shape& shape) {
    std::vector<float> sample(100'003);
    std::ranges::generate(sample, [&] { return distribution_(generator_); });
    const std::int64_t count = ty::empty({1}, ty::u8, host_).broadcast_to(shape).count();
    const ty::Tensor once = ty::from_host(sample, {std::ssize(sample)}, host_);
    return once.broadcast_to({(count / once.count()) + 1, once.count()})
        .reshape({-1})
        .slice(0, {0, count})
        .reshape(shape);
  }

  void add(const std::string& name, const ty::Shape& shape, double size,
           ty::Dtype dtype = ty::bf16) {
    const ty::Tensor values = normal(shape) * size;
    all.emplace_back(name, (ty::is_quantized(dtype) ? ty::quantize(values, {.dtype = dtype})
                                                    : ty::cast(values, {.dtype = dtype}))
                               .to(device_));
  }

  ty::Device host_, device_;
  std::mt19937 generator_{1};
  std::normal_distribution<float> distribution_;
};

ty::Tensor block(const Tensors& tensors) {
  const auto project = [&](const ty::Tensor& x, const std::string& name) {
    return ty::linear(x, tensors[name], {.bias = tensors[name + ".bias"]});
  };
  const auto by_head = [](const ty::Tensor& x) {
    return x.reshape({1, x.extent(1), -1, head_width}).transpose(1, 2);
  };
  const auto attend = [&](const ty::Tensor& x, const ty::Tensor& source, const std::string& stage) {
    const auto prepared = [&](const ty::Tensor& from, const std::string& name) {
      const ty::Tensor heads =
          by_head(ty::rms_norm(project(from, name), {.weight = tensors[name + ".norm"]}));
      return stage == "self." ? ty::rotate(heads, tensors["cos"], tensors["sin"]) : heads;
    };
    const ty::Tensor attended = ty::empty(x.shape(), x.dtype(), x.device());
    ty::attention(prepared(x, stage + "query"), prepared(source, stage + "key"),
                  by_head(project(source, stage + "value")), {.out = by_head(attended)});
    return project(attended, stage + "out");
  };

  // A shift, a scale and a gate each: for self-attention, the feed-forward and cross-attention.
  const ty::Tensor ada = ty::ada_values(tensors["table"], tensors["timestep"]);
  ty::Tensor x = tensors["x"];
  const auto stage = [&](std::int64_t first, auto op) {
    x = ty::gated_residual(x, op(ty::norm_modulate(x, ada[first + 1], ada[first])), ada[first + 2]);
  };
  stage(0, [&](const ty::Tensor& normed) { return attend(normed, normed, "self."); });
  stage(6, [&](const ty::Tensor& normed) { return attend(normed, tensors["text"], "cross."); });
  stage(3, [&](const ty::Tensor& normed) {
    return project(ty::gelu_tanh(project(normed, "up")), "down");
  });
  return x;
}

void run(const Request& request) {
  const ty::Runtime runtime;
  Tensors tensors(request, runtime);
  ty::Tensor result;
  const ty::Graph graph = ty::capture([&] { result = block(tensors); });
  std::array<double, 5> seconds{};
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    graph.replay();
    result.device().wait();
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  std::print("{}: {:.3f} ms\n{}", result.device().name(), 1e3 * seconds[2],
             ty::profile([&] { graph.replay(); }).table());
  if (!request.save_path.empty()) {
    for (auto& [name, tensor] : tensors.all) {
      tensor = ty::is_quantized(tensor.dtype()) ? ty::dequantize(tensor) : tensor;
    }
    tensors.all.emplace_back("result", result);
    ty::save(request.save_path, tensors.all);
  }
}

}  // namespace

int main(int count, char** arguments) try {
  Request request;
  CLI::App app("Runs one block of LTX-2's video stream on the config's device.");
  app.add_option("--heads", request.heads, "Of 128 columns each")->check(CLI::Range(1, 256));
  app.add_option("--tokens", request.tokens)->check(CLI::Range(1, 1 << 20));
  app.add_option("--text-tokens", request.text_tokens)->check(CLI::Range(1, 1 << 20));
  app.add_option("--weights", request.weights, "Their dtype, such as bf16 or q4_k");
  app.add_flag("--per-token", request.is_per_token, "Give each token a timestep of its own");
  app.add_option("--save", request.save_path, "Save the inputs, the weights and the result");
  CLI11_PARSE(app, count, arguments);
  run(request);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "ltx2_block: " << error.what() << '\n';
  return 1;
}
