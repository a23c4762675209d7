// Continues token ids with a Llama-architecture model, always with the likeliest token.
#include <CLI/CLI.hpp>
#include <chrono>
#include <fstream>
#include <iostream>
#include <print>

#include "model.hpp"

namespace {

namespace ty = tensoryard;
using Tokens = std::vector<std::int64_t>;

struct Request {
  std::string path, logits_path, trace_path;
  std::string activations = "f32", cache = "f16";
  Tokens prompt;
  std::int64_t count = 32;
};

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void generate(const Request& request) {
  const ty::Runtime runtime;
  const ty::Device device = runtime.default_device();
  const llama::Model model(runtime.open(request.path), device,
                           ty::dtype_named(request.activations));
  const std::int64_t length = std::ssize(request.prompt);
  const llama::Cache cache =
      model.make_cache(1, length + request.count, ty::dtype_named(request.cache));

  // Each step reads these two and leaves the next step's in them, so one recording serves them all.
  const ty::Tensor token = ty::empty({1, 1}, ty::i64, device);
  const ty::Tensor position = ty::fill(length, {.shape = ty::Shape{1, 1}, .device = device});
  const auto choose = [&](const ty::Tensor& states) {
    ty::argmax(model.logits(states), {.axis = -1, .out = token});
  };
  const ty::Graph step = ty::capture([&] {
    choose(model.read(token, position, cache));
    ty::add(position, 1, {.out = position});
  });

  std::vector<ty::Tensor> logits;
  const double prompt_seconds = seconds_of([&] {
    const auto keep_logits = [&](const ty::Tensor& states) {
      if (!request.logits_path.empty()) {
        logits.push_back(model.logits(states[0]));
      }
    };
    choose(
        model.read_prompt(ty::from_host(request.prompt, {1, length}, device), cache, keep_logits));
    device.wait();
  });
  if (!logits.empty()) {
    ty::save(request.logits_path, {{"logits", ty::concat(logits)}});
  }

  const double step_seconds = seconds_of([&] {
    for (std::int64_t made = 0; made < request.count; ++made) {
      if (made > 0) {
        step.replay();
      }
      std::print("{}{}", token.to_vector<std::int64_t>()[0], made + 1 < request.count ? ' ' : '\n');
    }
  });
  std::println(stderr, "{}: prompt {:.1f} tokens/s, generation {:.1f} tokens/s", device.name(),
               static_cast<double>(length) / prompt_seconds,
               static_cast<double>(request.count - 1) / step_seconds);

  if (!request.trace_path.empty()) {
    const ty::Profile profile = ty::profile([&] { step.replay(); });
    std::print(stderr, "{}", profile.table());
    if (!(std::ofstream(request.trace_path) << profile.trace() << std::flush)) {
      throw std::runtime_error("cannot write " + request.trace_path);
    }
  }
}

}  // namespace

int main(int count, char** arguments) try {
  Request request;
  CLI::App app("Continues token ids with a Llama-architecture GGUF model, on the config's device.");
  app.add_option("model", request.path)->required();
  app.add_option("tokens", request.prompt)->required();
  app.add_option("--count", request.count, "Tokens to generate")->check(CLI::Range(1, 1 << 24));
  app.add_option("--activations", request.activations, "f32; or bf16, which a GPU is faster with");
  app.add_option("--cache", request.cache, "The dtype of keys and values: f16, bf16 or q8_0");
  app.add_option("--logits", request.logits_path, "Save the prompt's logits to this file");
  app.add_option("--trace", request.trace_path, "Profile one more step, and save its trace");
  CLI11_PARSE(app, count, arguments);
  generate(request);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "llama: " << error.what() << '\n';
  return 1;
}
