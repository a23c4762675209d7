// A failure at every point of a model's step gives a typed error and leaks nothing, and the next
// step is right.
#include "../../examples/llama/model.hpp"
#include "sabotage.hpp"
#include "support/tiny_llama.hpp"

namespace tensoryard::test {
namespace {

/// A model with two tokens to read, so that one's answer left in memory is never the other's.
class Loaded {
 public:
  Loaded(const Runtime& own, const char* name, const std::filesystem::path& path)
      : runtime(own), device(own.device(name)), model_(own.open(path), device, f32) {}

  void choose(int token) const { copy(tokens_[token], {.out = token_}); }
  [[nodiscard]] Tensor step() const {
    return model_.logits(model_.read(token_, position_, cache_));
  }
  [[nodiscard]] std::array<std::int64_t, 2> in_use() const {
    return {device.memory().in_use, runtime.cpu().memory().in_use};
  }

  Runtime runtime;
  Device device;
  Tensor logits;
  std::optional<Graph> graph;

 private:
  llama::Model model_;
  llama::Cache cache_ = model_.make_cache(1, 1, f16);
  Tensor tokens_ = integers({3, 27}, {2, 1, 1}, i64, runtime.cpu());
  Tensor token_ = copy(tokens_[0]);
  Tensor position_ = integers({0}, {1, 1}, i64, device);
};

// Each way has a new stream, so that memory passes between streams and each makes its own graphs.
Floats eagerly(Loaded& loaded) {
  const StreamScope scope(loaded.device.new_stream());
  return values(loaded.step());
}

Floats by_capture(Loaded& loaded) {
  Tensor logits;
  capture([&] { logits = loaded.step(); }).replay();
  return values(logits);
}

Floats by_replays(Loaded& loaded) {
  const StreamScope scope(loaded.device.new_stream());
  loaded.graph->replay();
  loaded.graph->replay();
  return values(loaded.logits);
}

struct ModelFaults : testing::TestWithParam<Fault> {
  void sweep(const char* name, Floats (*way)(Loaded&)) {
    Saboteur saboteur(GetParam());
    std::array<Floats, 2> wanted;
    for (int token = 0; token < 2; ++token) {
      Loaded sound(saboteur.runtime(), name, path);
      sound.choose(token);
      wanted.at(token) = eagerly(sound);
    }
    ASSERT_NE(wanted[0], wanted[1]);

    std::optional<Loaded> loaded;
    const auto load = [&] {
      loaded.emplace(saboteur.runtime(), name, path);
      if (way == by_replays) {
        loaded->graph = capture([&] { loaded->logits = loaded->step(); });
      }
      if (!saboteur.loses_device()) {  // from now on, every step has the same points
        way(*loaded);
      }
    };
    const auto attempt = [&](std::int64_t point) {
      loaded ? void() : load();
      if (GetParam() == Fault::device_full) {
        loaded->device.trim();
      }
      const auto in_use = loaded->in_use();
      loaded->choose(0);
      const bool has_struck = saboteur.strikes(point, [&] { return way(*loaded); }, wanted[0]);
      EXPECT_EQ(loaded->in_use(), in_use) << "at point " << point;
      if (saboteur.loses_device()) {
        const Tensor x = counting({2}, loaded->runtime.device("cuda:1"));
        EXPECT_THAT(values(abs(x + x)), ElementsAre(0, 2));
        loaded.reset();
      } else {
        loaded->choose(1);
        EXPECT_EQ(way(*loaded), wanted[1]) << "after point " << point;
      }
      return has_struck;
    };
    saboteur.sweep(attempt, [&] { loaded.reset(); });
  }

  Folder folder;
  std::filesystem::path path = tiny_llama(folder);
};

TEST_P(ModelFaults, InAnEagerStep) { sweep("cuda:0", eagerly); }
TEST_P(ModelFaults, InACaptureAndItsFirstReplay) { sweep("cuda:0", by_capture); }
TEST_P(ModelFaults, InReplaysThatMakeGraphs) {
  if (GetParam() == Fault::device_full) {
    GTEST_SKIP() << "a replay asks the device for no memory";
  }
  sweep("cuda:0", by_replays);
}
INSTANTIATE_TEST_SUITE_P(, ModelFaults, every_fault(), testing::PrintToStringParamName());

struct HostModelFaults : ModelFaults {};

TEST_P(HostModelFaults, InAnEagerStep) { sweep("cpu", eagerly); }
TEST_P(HostModelFaults, InACaptureAndItsFirstReplay) { sweep("cpu", by_capture); }
INSTANTIATE_TEST_SUITE_P(, HostModelFaults, testing::Values(Fault::heap_once, Fault::heap_full),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tensoryard::test
