// Times linear and embedding on a Vulkan device, beside ggml's backend on the same driver.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <numeric>
#include <random>

#include "contestant.hpp"
#include "random.hpp"

namespace bench {
namespace {

struct Options {
  std::string device = "vulkan:0";
  std::vector<std::string> ops{"linear", "embedding"};
  std::vector<std::string> formats{"q4_0", "q8_0",   "q3_k",  "q4_k", "q5_k",
                                   "q6_k", "iq4_xs", "mxfp4", "bf16"};
  std::vector<std::string> contestants{"packed", "plain", "ggml"};
  std::vector<std::int64_t> rows{1, 4, 8, 16, 64, 512};
  std::array<std::int64_t, 2> shape{14336, 4096};
  std::string dtype = "bf16";
  std::int64_t megabytes = 256;
  int batches = 5;
};

/// Rows drawn from a few hundred, since quantizing them all would take longer than the timing.
ty::Tensor random_weights(const Options& options, ty::Dtype dtype, const ty::Device& host) {
  const auto [rows, depth] = options.shape;
  const ty::Tensor some = ty::cli::random_tensor({256, depth}, dtype, host, 1);
  const ty::Tensor all = ty::empty({rows, depth}, dtype, host);
  const std::int64_t bytes = ty::byte_size(dtype, depth);
  auto* target = static_cast<std::byte*>(all.mutable_data());
  for (const std::int64_t row :
       ty::cli::random_ids({rows}, ty::i64, 256, host, 2).to_vector<std::int64_t>()) {
    target = std::copy_n(static_cast<const std::byte*>(some.data()) + (row * bytes), bytes, target);
  }
  return all;
}

ty::Tensor shuffled_ids(std::int64_t count, const ty::Device& host) {
  std::vector<std::int32_t> ids(count);
  std::ranges::iota(ids, 0);
  std::ranges::shuffle(ids, std::mt19937(3));
  return ty::from_host(ids, {count}, host);
}

ty::Tensor call(const ty::Tensor& input, const ty::Tensor& weights, const ty::Tensor& out) {
  return ty::is_integer(input.dtype())
             ? ty::embedding(weights, input, {.dtype = out.dtype(), .out = out})
             : ty::linear(input, weights, {.out = out});
}

ty::Tensor new_result(const Problem& problem, ty::Dtype dtype, const ty::Device& device) {
  return ty::zeros({problem.input.extent(0), problem.weights.extent(problem.is_lookup() ? 1 : 0)},
                   dtype, device);
}

Contestant tensoryard_contestant(const Problem& problem, const ty::Device& device, bool packs) {
  std::vector<ty::Tensor> weights(problem.copies);
  for (ty::Tensor& copy : weights) {
    copy = packs ? ty::pack(problem.weights.to(device)) : problem.weights.to(device);
  }
  const ty::Tensor input = problem.input.to(device);
  const ty::Tensor out = new_result(problem, problem.result, device);
  return {[=](std::int64_t calls) {
            for (std::int64_t turn = 0; turn < calls; ++turn) {
              call(input, weights[turn % weights.size()], out);
            }
            device.wait();
          },
          [=] { return ty::cast(out.to(problem.input.device()), {.dtype = ty::f32}); }};
}

double seconds_of(const Contestant& contestant, std::int64_t calls) {
  const auto start = std::chrono::steady_clock::now();
  contestant.run(calls);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

struct Entry {
  std::optional<Contestant> contestant;
  std::int64_t calls = 1;
  std::vector<double> seconds;  ///< of one call, in each batch
};

/// Checks the contestant's answer, and finds how many calls make a batch of 10 ms.
void warm_up(Entry& entry, const std::string& name, const ty::Tensor& expected) {
  entry.contestant->run(1);
  const double error =
      std::sqrt(ty::sum(ty::square(entry.contestant->result() - expected)).item<double>() /
                ty::sum(ty::square(expected)).item<double>());
  if (!(error <= (name == "ggml" ? 2e-2 : 4e-3))) {
    throw std::runtime_error(fmt::format("{} has a relative error of {:.2g}", name, error));
  }
  while (seconds_of(*entry.contestant, entry.calls) < 10e-3) {
    entry.calls *= 2;
  }
}

/// One row of the table. The contestants take turns.
void race(const Options& options, const Problem& problem, const ty::Device& device) {
  const ty::Tensor expected = new_result(problem, ty::f32, problem.input.device());
  call(problem.is_lookup() ? problem.input : ty::cast(problem.input, {.dtype = ty::f32}),
       ty::cast(problem.weights, {.dtype = ty::f32}), expected);
  std::vector<Entry> entries;
  for (const std::string& name : options.contestants) {
    Entry& entry = entries.emplace_back(
        name == "ggml" ? ggml_contestant(problem)
                       : tensoryard_contestant(problem, device, name == "packed"));
    if (entry.contestant) {
      warm_up(entry, name, expected);
    }
  }
  for (int batch = 0; batch < options.batches; ++batch) {
    for (Entry& entry : entries) {
      if (entry.contestant) {
        entry.seconds.push_back(seconds_of(*entry.contestant, entry.calls) /
                                static_cast<double>(entry.calls));
      }
    }
  }
  fmt::print("| {} | {} | {} |", problem.is_lookup() ? "embedding" : "linear",
             ty::name(problem.weights.dtype()), problem.input.extent(0));
  for (Entry& entry : entries) {
    std::ranges::sort(entry.seconds);
    fmt::print(" {} |", entry.contestant
                            ? fmt::format("{:.1f}", entry.seconds[entry.seconds.size() / 2] * 1e6)
                            : "");
  }
  fmt::print("\n");
  std::fflush(stdout);
}

void race_all(const Options& options) {
  const ty::Runtime runtime;
  const ty::Device device = runtime.device(options.device);
  const ty::Device host = runtime.cpu();
  const ty::Dtype dtype = ty::dtype_named(options.dtype);
  for (const ty::DeviceInfo& listed : runtime.devices()) {
    if (listed.name == device.name()) {
      fmt::print("{}, w[{}], in µs\n\n", listed.description, fmt::join(options.shape, ","));
    }
  }
  fmt::print("| op | w | rows | {} |\n", fmt::join(options.contestants, " | "));
  fmt::print("|{}|\n",
             fmt::join(std::vector<std::string>(3 + options.contestants.size(), "---"), "|"));
  for (const std::string& format : options.formats) {
    const ty::Tensor weights = random_weights(options, ty::dtype_named(format), host);
    const std::int64_t copies =
        1 + ((options.megabytes << 20) / ty::byte_size(weights.dtype(), weights.count()));
    for (const std::string& op : options.ops) {
      if (op == "embedding") {
        race(options, {shuffled_ids(weights.extent(0), host), weights, dtype, copies}, device);
        continue;
      }
      for (const std::int64_t rows : options.rows) {
        const ty::Tensor x = ty::cli::random_tensor({rows, weights.extent(1)}, dtype, host, 4);
        race(options, {x, weights, dtype, copies}, device);
      }
    }
  }
}

}  // namespace
}  // namespace bench

int main(int count, char** arguments) try {
  bench::Options options;
  CLI::App app("Times linear and embedding on a Vulkan device, beside ggml");
  app.option_defaults()->always_capture_default();
  app.add_option("--device", options.device, "GGML_VK_VISIBLE_DEVICES names ggml's");
  app.add_option("--ops", options.ops)->check(CLI::IsMember(options.ops));
  app.add_option("--formats", options.formats, "Of the weights");
  app.add_option("--contestants", options.contestants)->check(CLI::IsMember(options.contestants));
  app.add_option("--rows", options.rows, "Of x; embedding looks up every row of w");
  app.add_option("--shape", options.shape, "Of the weights");
  app.add_option("--dtype", options.dtype, "Of Tensoryard's x and results; ggml's are f32");
  app.add_option("--megabytes", options.megabytes, "That the weights rotate through");
  app.add_option("--batches", options.batches, "To take the median of")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, count, arguments);
  bench::race_all(options);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "bench: {}\n", error.what());
  return 1;
}
