// Times the ops that memory bounds on two devices in turn, such as one GPU through two backends:
//
//   gpu_beside vulkan:0 cuda:0 [TOKENS [OP...]]
//
// Their results must agree. Each figure is the median of seven batches, by the host's clock.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <tensoryard/tensoryard.hpp>

namespace {

using namespace tensoryard;
using Operands = std::vector<Tensor>;

constexpr double batch_seconds = 0.01;

struct Spec {
  Shape shape;
  Dtype dtype = bf16;
};

struct Case {
  std::string op;
  std::vector<Spec> operands;
  Named options;
  bool transposes = false;
};

/// Irregular values in [-2, 2], or ids below the first extent, alike on every device.
Tensor made(const Spec& spec, const Device& device, const Device& host) {
  const std::int64_t count = empty({1}, u8, host).broadcast_to(spec.shape).count();
  if (is_integer(spec.dtype)) {
    return arange(count, {.device = device}).flip(0).contiguous().reshape(spec.shape);
  }
  constexpr std::int64_t period = 100'003;
  const Tensor sample = (sin(square(arange(period, {.dtype = f64, .device = host}))) * 2);
  const Tensor tiled =
      cast(sample, {.dtype = spec.dtype}).to(device).broadcast_to({(count / period) + 1, period});
  return copy(tiled).reshape({-1}).slice(0, {0, count}).reshape(spec.shape);
}

std::vector<Case> cases(std::int64_t tokens) {
  constexpr std::int64_t width = 4096;
  const Shape x{2, tokens / 2, width};
  const Shape by{2, 1, width};
  std::vector<Case> all{
      {"cast", {{x}}, {{"dtype", f32}}},
      {"cast", {{x, f32}}, {{"dtype", bf16}}},
      {"cast", {{x, f32}}, {{"dtype", f16}}},
      {"copy", {{x}}, {}, true},
      {"embedding", {{{tokens, width}}, {{tokens}, i64}}},
      {"add", {{x}, {x}}},
      {"mul", {{x, f32}, {x, f32}}},
      {"silu", {{x}}},
      {"gelu_tanh", {{x}}},
      {"modulate", {{x}, {by}, {by}}},
      {"gated_residual", {{x}, {x}, {by}}},
      {"ada_values", {{{9, width}, f32}, {{2, tokens / 16, 9 * width}}}},
      {"norm_modulate", {{x}, {by}, {by}}},
      {"layer_norm", {{x}}},
      {"rms_norm", {{x, f32}, {{width}, f32}}},
      {"rms_norm", {{x, f16}, {{width}, f16}}},
      {"swiglu", {{x}, {x}}},
      {"rope", {{{32, tokens, 128}}, {{tokens}, i64}}},
      {"attention", {{{8, 32, 1, 128}}, {{8, 8, tokens / 3, 128}}, {{8, 8, tokens / 3, 128}}}},
      {"softmax", {{x}}},
      {"sum", {{x}}, {{"axis", 1}}},
      {"sum", {{x}}, {{"axis", 2}}},
      {"max", {{x}}},
      {"quantize", {{x}}, {{"dtype", q8_0}}},
      {"add", {{{width}}, {{width}}}},
      {"rms_norm", {{{1, width}}, {{width}}}},
      {"softmax", {{{1, 128'256}, f32}}},
      {"argmax", {{{128'256}, f32}}}};
  for (const std::int64_t length : {128, 1152, 4096, 14336}) {
    all.push_back({"rms_norm", {{{tokens * width / length, length}}, {{length}}}});
  }
  return all;
}

struct Entrant {
  Entrant(const Case& given, const Device& on, const Device& host)
      : op(given.op), options(given.options) {
    for (const Spec& spec : given.operands) {
      const Tensor operand = made(spec, on, host);
      operands.emplace_back(given.transposes ? operand.transpose(1, 2) : operand);
      bytes += static_cast<double>(byte_size(spec.dtype, operand.count()));
    }
    result = call(op, operands, options)[0];
    options.emplace("out", result);
    bytes += static_cast<double>(byte_size(result.dtype(), result.count()));
  }

  void time() {
    const int calls = seconds.empty() ? 2 : 1 + static_cast<int>(batch_seconds / seconds[0]);
    result.device().wait();
    const auto start = std::chrono::steady_clock::now();
    for (int turn = 0; turn < calls; ++turn) {
      call(op, operands, options);
    }
    result.device().wait();
    seconds.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls);
    std::ranges::sort(seconds);
  }

  [[nodiscard]] double median() const { return seconds[seconds.size() / 2]; }

  std::string op;
  Named options;
  std::vector<Value> operands;
  Tensor result;
  double bytes = 0;
  std::vector<double> seconds;
};

double relative_error(const Tensor& got, const Tensor& wanted) {
  const auto energy = [](const Tensor& x) { return sum(square(x)).to_vector<double>()[0]; };
  const Tensor expected = cast(wanted, {.dtype = f32});
  return std::sqrt(energy(cast(got.to(wanted.device()), {.dtype = f32}) - expected) /
                   energy(expected));
}

}  // namespace

int main(int count, char** arguments) try {
  const std::vector<std::string> words(arguments, arguments + count);
  const Runtime runtime;
  const Device first = runtime.device(words.at(1));
  const Device second = runtime.device(words.at(2));
  fmt::print("| Call | {0}, µs | TB/s | {1}, µs | TB/s | share |\n|---|---|---|---|---|---|\n",
             first.name(), second.name());
  for (const Case& given : cases(count > 3 ? std::stoll(words[3]) : 24576)) {
    if (count > 4 && !std::ranges::contains(words, given.op)) {
      continue;
    }
    Entrant ours(given, first, runtime.cpu());
    Entrant theirs(given, second, runtime.cpu());
    if (const double error = relative_error(ours.result, theirs.result); !(error < 4e-3)) {
      throw std::runtime_error(fmt::format("{} differs by {:.2g}", given.op, error));
    }
    for (int round = 0; round < 7; ++round) {
      ours.time();
      theirs.time();
    }
    fmt::print("| `{}` {}{} → {} | {:.1f} | {:.2f} | {:.1f} | {:.2f} | {:.0f}% |\n", given.op,
               to_string(std::get<Tensor>(ours.operands[0])),
               given.transposes ? ", transposed" : "", to_string(ours.result), ours.median() * 1e6,
               ours.bytes / ours.median() / 1e12, theirs.median() * 1e6,
               theirs.bytes / theirs.median() / 1e12, 100 * theirs.median() / ours.median());
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "gpu_beside: {}\n", error.what());
  return 1;
}
