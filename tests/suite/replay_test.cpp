#include "support/support.hpp"

namespace tensoryard::test {
namespace {

TEST(Replay, ReadsItsInputsAgainFromTheDeviceAndTheHost) {
  const Tensor x = counting({3});
  const Tensor offset = full({1}, 10, f32, runtime().cpu());
  Tensor y;
  const Graph graph = capture([&] { y = (x * tensor({2}, {1})) + offset; });
  graph.replay();
  EXPECT_THAT(values(y), ElementsAre(10, 12, 14));
  neg(x, {.out = x});
  fill(20, {.out = offset});
  graph.replay();
  EXPECT_THAT(values(y), ElementsAre(20, 18, 16));
}

TEST(Replay, RunsNothingUntilAsked) {
  const Tensor count = full({}, 0);
  const Graph graph = capture([&] { add(count, 1, {.out = count}); });
  EXPECT_THAT(values(count), ElementsAre(0));
  graph.replay();
  const Graph twice = capture([&] {
    graph.replay();
    graph.replay();
  });
  twice.replay();
  EXPECT_THAT(values(count), ElementsAre(3));
}

TEST(Replay, SharesMemoryAmongTemporariesButNotWithResults) {
  const Tensor x = full({1024}, 1);
  Tensor early;
  Tensor bytes;
  Tensor last;
  const Graph graph = capture([&] {
    last = early = x + 1;
    for (int step = 0; step < 50; ++step) {
      last = last + early;
      bytes = step == 1 ? last.bytes() : bytes;
    }
  });
  EXPECT_LE(graph.temporary_bytes(), 4 * 4096);
  graph.replay();
  EXPECT_THAT(values(early), Each(2));
  EXPECT_EQ(whole_values(bytes), whole_values(full({1024}, 6).bytes()));
  EXPECT_THAT(values(last), Each(102));
}

TEST(Replay, KeepsItsTensorsAndItsResultsOutliveIt) {
  Tensor y;
  {
    const Graph graph = [&] {
      const Tensor w = pack(ones({32, 64}, q4_0));
      const Tensor x = full({2, 64}, 1);
      return capture([&] { y = linear(x, w) + sum(w); });
    }();
    const Tensor other = full({2, 64}, NAN);
    graph.replay();
  }
  EXPECT_THAT(values(y), Each(64 + (32 * 64)));
}

TEST(Replay, RefusesAReadDuringCaptureAndTheResultsOfAFailedOne) {
  const Tensor x = counting({3});
  Tensor y;
  EXPECT_ERROR(capture([&] { values(y = x + x); }), argument, "cannot be read during a capture");
  EXPECT_ERROR(values(y), argument, "has no values");
  EXPECT_ERROR(neg(y), argument, "has no values");
  EXPECT_ERROR(capture([&] { neg(y); }), argument, "has no values");
  EXPECT_ERROR(capture([] { capture([] {}); }), argument, "already capturing");
  EXPECT_THAT(values(x + x), ElementsAre(0, 2, 4));
}

TEST(Replay, RaisesBadDataEachTimeThatItIsThere) {
  const Tensor table = counting({2, 1});
  const Tensor id = integers({5}, {1});
  Tensor row;
  const Graph graph = capture([&] { row = embedding(table, id); });
  for (int turn = 0; turn < 2; ++turn) {
    EXPECT_ERROR((graph.replay(), values(row)), data, "is 5");
  }
  fill(1, {.out = id});
  graph.replay();
  EXPECT_THAT(values(row), ElementsAre(1));
}

}  // namespace
}  // namespace tensoryard::test
