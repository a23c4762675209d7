#include <nlohmann/json.hpp>

#include "support/support.hpp"

namespace tensoryard::test {
namespace {

using testing::Field;

TEST(Profile, NamesEachKernelAndTheStepThatItServes) {
  const Tensor blocks = ones({2, 32}, q8_0);
  const auto work = [&] { silu(blocks); };
  const Graph graph = capture(work);
  for (const Profile& taken : {profile(work), profile([&] { graph.replay(); })}) {
    ASSERT_THAT(taken.timings,
                ElementsAre(Field(&Timing::op, "dequantize"), Field(&Timing::op, "silu")));
    EXPECT_EQ(taken.timings[0].step, Step::dequantize);
    EXPECT_EQ(taken.timings[1].step, std::nullopt);
    EXPECT_THAT(taken.timings[1].kernel, testing::StartsWith("cpu/"));
    EXPECT_GE(taken.timings[1].start, taken.timings[0].start + taken.timings[0].seconds);
    EXPECT_THAT(taken.table(), HasSubstr("dequantize for silu"));
  }
}

TEST(Profile, TracesAFallbackOnATrackForEachDevice) {
  const Runtime late = late_runtime("backend.late.kernels = 'none'");
  const Tensor x = counting({4}, late.device("late:0"));
  Tensor y;
  const Graph graph = capture([&] { y = exp(x * 0); });
  const nlohmann::json trace = nlohmann::json::parse(profile([&] { graph.replay(); }).trace());
  EXPECT_THAT(values(y), Each(1));
  std::vector<std::string> tracks;
  std::vector<std::string> names;
  for (const nlohmann::json& event : trace["traceEvents"]) {
    event["ph"] == "M" ? tracks.push_back(event["args"]["name"]) : names.push_back(event["name"]);
  }
  EXPECT_THAT(tracks, ElementsAre("late:0", "cpu"));
  EXPECT_THAT(names, ElementsAre("to", "mul", "to", "to", "exp", "to"));
}

}  // namespace
}  // namespace tensoryard::test
