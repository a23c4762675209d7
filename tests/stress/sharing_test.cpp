// Eight threads on one runtime. `./dev test --threads` runs this under ThreadSanitizer.
#include <barrier>
#include <tensoryard/exchange.hpp>
#include <tensoryard/sdk/plugin.hpp>
#include <thread>

#include "plugins/late/counts.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

constexpr int thread_count = 8;

void on_each_thread(const std::function<void(int)>& work, int count = thread_count) {
  std::barrier start(count);
  std::vector<std::jthread> threads(count);
  for (int index = 0; index < count; ++index) {
    threads[index] = std::jthread([&, index] {
      start.arrive_and_wait();
      work(index);
    });
  }
}

Runtime shared_runtime() {
  return late_runtime("threads = 4\ndisable = ['cuda', 'vulkan']\nbackend.late.kind = 'cuda'");
}

struct Sharing : testing::Test {
  /// Threads differ in device, and in whether they have a stream of their own.
  void on_each_device(const std::function<void(const Device&)>& work, int rounds) const {
    on_each_thread([&](int thread) {
      for (int round = 0; round < rounds; ++round) {
        const Device device = shared.device(names.at((thread + round) % names.size()));
        const StreamScope scope(thread % 4 == 0 ? device.stream() : device.new_stream());
        work(device);
      }
    });
  }

  std::array<const char*, 3> names{"cpu", "cuda:0", "cuda:1"};
  Runtime shared = shared_runtime();
  Device cpu = shared.cpu();
};

TEST_F(Sharing, DevicesStartOnceAndRoutesAreFoundAtTheSameTime) {
  for (int round = 0; round < 5; ++round) {
    shared = shared_runtime();
    on_each_device(
        [&](const Device& device) {
          EXPECT_EQ(device, shared.device(device.name()));
          EXPECT_EQ(shared.default_device().name(), "cuda:0");
          EXPECT_EQ(shared.devices().size(), 5U);
          EXPECT_ERROR(shared.device("cuda:3"), backend, "its fan is stuck");
          const Tensor x = counting({3}, device);
          EXPECT_EQ(explain("sqrt", {x}).takes(Step::fallback), !device.is_host());
          EXPECT_THAT(values(sqrt(x * x)), ElementsAre(0, 1, 2));
        },
        2);
  }
}

TEST_F(Sharing, RuntimesStartAndEndAtTheSameTime) {
  on_each_thread([](int /*thread*/) {
    const Tensor x = counting({2}, shared_runtime().default_device());
    EXPECT_THAT(values(abs(x + x)), ElementsAre(0, 2));
  });
}

TEST_F(Sharing, InputsAreReadMovedAndPackedByAllWhileMemoryIsTrimmed) {
  std::map<std::string, Tensor> inputs;
  for (const char* name : names) {
    const Tensor ones = full({8, 8}, 1, f32, shared.device(name));
    inputs[name] = ones + ones;  // still queued
  }
  on_each_device(
      [&](const Device& device) {
        for (const auto& [name, input] : inputs) {
          const Tensor x = input.transpose(0, 1).to(device);
          const Tensor y = linear(x, pack(x)) + inputs.at("cpu");
          device.trim();
          EXPECT_THAT(values(import_tensor(shared, export_tensor(y, false))), Each(34));
          device.check();
        }
        device.wait();
        EXPECT_GE(device.memory().reserved, 0);
      },
      12);
  inputs.clear();
  for (const char* name : names) {
    EXPECT_EQ(shared.device(name).memory().in_use, 0);
  }
}

TEST_F(Sharing, KernelsOfSeveralCallersShareTheWorkers) {
  const Tensor x = normal({48, 512}, f32, cpu);
  const Tensor w = normal({128, 512}, q4_0, cpu);
  const Tensor wide = normal({64, 4096}, f32, cpu);
  const auto results = [&] {
    const Tensor heads = x.reshape({1, 8, 48, 64});
    return std::vector{values(linear(x, pack(w))), values(linear(x, w)),
                       values(sum(softmax(rms_norm(wide) + wide), {.axis = 0})),
                       values(attention(heads, heads, heads, {.causal = true}))};
  };
  const auto wanted = results();
  on_each_thread([&](int /*thread*/) { EXPECT_EQ(results(), wanted); });
}

TEST_F(Sharing, EachCapturesReplaysAndProfilesItsOwnCalls) {
  on_each_device(
      [&](const Device& device) {
        const Tensor x = full({2}, 1, f32, device);
        const Graph graph = capture([&] { abs((x + x) + x, {.out = x}); });
        graph.replay();
        graph.replay();
        EXPECT_EQ(std::ssize(profile([&] { graph.replay(); }).timings), graph.size());
        graph.replay();
        EXPECT_THAT(values(x), Each(81));
      },
      12);
}

TEST_F(Sharing, ReplaysOfOneGraphTakeTurns) {
  std::map<std::string, std::pair<Tensor, Graph>> counters;
  for (const char* name : names) {
    const Tensor count = full({2}, 0, f32, shared.device(name));
    const Tensor one = full({2}, 1, f32, shared.device(name));
    counters.emplace(name,
                     std::pair(count, capture([&] { mul(count + one, one, {.out = count}); })));
  }
  on_each_device(
      [&](const Device& device) {
        for (int turn = 0; turn < 3; ++turn) {
          counters.at(device.name()).second.replay();
        }
      },
      12);
  for (const auto& [name, counter] : counters) {
    EXPECT_THAT(values(counter.first), Each(thread_count * 12)) << name;
  }
}

TEST_F(Sharing, TheLastToLetGoOfABorrowedTensorReleasesItOnce) {
  const Device gpu = shared.default_device();
  for (int round = 0; round < 20; ++round) {
    Floats memory{1, 2};
    std::atomic<int> releases = 0;
    const auto release = [&] {
      memory.assign(2, NAN);
      ++releases;
    };
    std::vector copies(thread_count,
                       borrow(::late::flipped(memory.data()), {2}, f32, gpu, {.release = release}));
    on_each_thread([&](int thread) {
      const StreamScope scope(gpu.new_stream());
      const Tensor square = copies[thread] * copies[thread];
      copies[thread] = {};
      EXPECT_THAT(values(square), ElementsAre(1, 4));
    });
    EXPECT_EQ(releases, 1);
  }
}

TEST_F(Sharing, BadDataIsRaisedOnTheStreamThatMetIt) {
  const Device gpu = shared.default_device();
  const Tensor table = counting({2, 1}, gpu);
  gpu.wait();
  on_each_thread([&](int thread) {
    const StreamScope scope(gpu.new_stream());
    for (int round = 0; round < 30; ++round) {
      EXPECT_ERROR(values(embedding(table, integers({2 + thread}, {1}, i64, gpu))), data,
                   "is " + std::to_string(2 + thread));
      EXPECT_THAT(values(embedding(table, integers({1}, {1}, i64, gpu))), ElementsAre(1));
    }
  });
}

// ---- Races that ThreadSanitizer must find, if its silence above is to mean anything ----

/// Two tasks that are running at once write the same element.
void racy_relu(const sdk::Call& call) {
  std::atomic<int> running = 0;
  call.parallel_for(2, [&](std::int64_t task, int /*worker*/) {
    running.fetch_add(1, std::memory_order_relaxed);
    for (int waited = 0; running.load(std::memory_order_relaxed) < 2 && waited < 5000; ++waited) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    *call.result().base<float>() = static_cast<float>(task);
  });
}

void start_racy(sdk::Registrar& registrar) {
  registrar.kernels({.device = "cpu", .name = "racy", .priority = 1000})
      .add({.op = "relu", .operands = {{f32}}, .result = {f32}, .run = racy_relu});
}

TEST(PlantedRace, DISABLED_BetweenTasks) {
  const Runtime racy(Config{.linked_plugins = {sdk::plugin<start_racy>("racy")}});
  if (racy.config().threads < 2) {
    GTEST_SKIP() << "there is only one CPU";
  }
  EXPECT_LE(relu(full({1}, 0, f32, racy.cpu())).item<float>(), 1);
}

TEST(PlantedRace, DISABLED_BetweenCalls) {
  const Tensor x = full({64}, 0, f32, runtime().cpu());
  on_each_thread([&](int /*thread*/) { neg(x, {.out = x}); }, 2);
  EXPECT_THAT(values(x), Each(0));
}

}  // namespace
}  // namespace tensoryard::test
