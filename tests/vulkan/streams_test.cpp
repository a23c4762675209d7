// Streams, threads, and moves between devices.
#include <thread>

#include "support/support.hpp"

namespace tensoryard::test {
namespace {

TEST(Streams, FollowEachOtherWhereTheyShareATensor) {
  const std::array streams{device().new_stream(), device().new_stream(), device().stream()};
  Tensor x = full({1000}, 0);
  for (std::size_t step = 0; step < 50; ++step) {
    const StreamScope scope(streams[step % streams.size()]);
    x = x + 1;
  }
  EXPECT_THAT(values(x), Each(50));
}

TEST(Streams, WorkGoesOnAfterItsStreamIsDropped) {
  Tensor x = full({1000}, 1);
  for (int turn = 0; turn < 20; ++turn) {
    const StreamScope scope(device().new_stream());
    x = x + x;
  }
  EXPECT_THAT(values(x + x), Each(1 << 21));
}

TEST(Streams, ThreadsShareADevice) {
  const Tensor one = full({100}, 1);
  const auto count = [&](bool has_own_stream) {
    const StreamScope scope(has_own_stream ? device().new_stream() : device().stream());
    Tensor x = one;
    for (int step = 2; step <= 300; ++step) {
      x = x + one;
      if (step % 50 == 0) {
        EXPECT_THAT(values(x), Each(step));
      }
    }
  };
  const std::array threads{std::jthread(count, true), std::jthread(count, true),
                           std::jthread(count, false), std::jthread(count, false)};
}

// The others are the CPU, and CUDA's devices or the executor's where there are any.
TEST(Moves, TensorsOfEveryKindGoToEveryOtherDeviceAndBack) {
  const Tensor x = normal({2, 256});
  for (const DeviceInfo& info : runtime().devices()) {
    if (info.name == device().name() || !info.refusal.empty()) {
      continue;
    }
    const Device other = runtime().device(info.name);
    const Tensor blocks = normal({40, 256}, q4_k);
    for (const Tensor& w :
         {normal({256, 40}, bf16).transpose(0, 1), blocks, blocks.flip(0), pack(blocks)}) {
      const Tensor there = w.to(other);
      const Tensor back = there.to(device());
      EXPECT_EQ(there.device(), other);
      EXPECT_EQ(back.dtype(), w.dtype());
      EXPECT_EQ(values(there), values(w)) << info.name;
      EXPECT_EQ(values(back), values(w)) << info.name;
      EXPECT_EQ(back.is_packed(), w.is_packed()) << info.name;
      EXPECT_LT(relative_error(linear(x.to(other), there), linear(x, w)), 8e-3) << info.name;
    }
  }
}

TEST(Streams, TheFirstBadIdIsReportedWithAllItsBits) {
  std::vector<std::int64_t> ids(5000, -7);
  std::fill_n(ids.begin(), 1234, 0);
  ids[1234] = (std::int64_t{3} << 40) + 5;
  EXPECT_ERROR(values(embedding(full({2, 4}, 1), integers(ids, {5000}))), data,
               "position 1234 is 3298534883333");
  EXPECT_NO_THROW(device().wait());
}

}  // namespace
}  // namespace tensoryard::test
