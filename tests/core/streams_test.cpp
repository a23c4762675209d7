// Ordering, memory and faults, on a device whose streams run only when waited for.
#include "plugins/late/counts.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

struct Streams : testing::Test {
  Runtime late = late_runtime();
  Device gpu = late.device("late");
  Stream other = gpu.new_stream();
};

TEST_F(Streams, AReadWaitsForAWriteOnAnotherStream) {
  const Tensor x = counting({3}, gpu);
  const Tensor doubled = x + x;
  const StreamScope scope(other);
  EXPECT_THAT(values(doubled * x), ElementsAre(0, 2, 8));
}

TEST_F(Streams, AWriteWaitsForAReadOnAnotherStream) {
  const Tensor x = counting({3}, gpu);
  gpu.wait();
  const Tensor doubled = x + x;
  {
    const StreamScope scope(other);
    fill(9, {.out = x});
    other.wait();
  }
  EXPECT_THAT(values(doubled), ElementsAre(0, 2, 4));
}

TEST_F(Streams, FreedMemoryIsNotReusedOrReleasedUnderQueuedWork) {
  for (const std::int64_t count : {3, 1 << 20}) {
    Tensor x = full({count}, 1, f32, gpu);
    gpu.wait();
    const Tensor doubled = x + x;
    x = {};
    {
      const StreamScope scope(other);
      EXPECT_EQ(full({count}, 5, f32, gpu)[0].item<float>(), 5);
    }
    gpu.trim();
    EXPECT_EQ(values(doubled), Floats(count, 2));
  }
}

TEST_F(Streams, ABorrowedTensorIsReleasedAfterItsQueuedWork) {
  Floats memory{1, 2};
  void* const handle = ::late::flipped(memory.data());
  int releases = 0;
  const Tensor square = [&] {
    const Tensor lent = borrow(handle, {2}, f32, gpu, {.release = [&] { ++releases; }});
    return lent * lent;
  }();
  EXPECT_EQ(releases, 0);
  EXPECT_THAT(values(square), ElementsAre(1, 4));
  EXPECT_EQ(releases, 1);
}

TEST(WrappedStream, IsNotWaitedOnUnasked) {
  ::late::Counts counts;
  const Device gpu = late_runtime().device("late");
  const Stream wrapped = gpu.wrap_stream(&counts);
  EXPECT_EQ(wrapped.native(), &counts);
  const StreamScope scope(wrapped);
  Tensor x = full({2}, 1, f32, gpu);
  for (int round = 0; round < 4; ++round) {
    x = x + x;
  }
  EXPECT_EQ(counts.waits, 0);
  EXPECT_THAT(values(x), Each(16));
  EXPECT_EQ(counts.waits, 1);
  EXPECT_ERROR(runtime().cpu().wrap_stream(&counts), device, "cpu has no streams");
}

TEST_F(Streams, AFaultIsRaisedOnceByTheNextWait) {
  const Tensor rows = embedding(counting({2, 2}, gpu), integers({5}, {1}, i64, gpu));
  gpu.check();
  EXPECT_ERROR(gpu.wait(), data, "late:0", "position 0 is 5");
  EXPECT_THAT(values(rows), ElementsAre(0, 0));
}

TEST_F(Streams, AFaultIsRaisedByAReadOfWhatAnotherStreamComputedFromIt) {
  Tensor rows;
  {
    const StreamScope brief(gpu.new_stream());
    rows = embedding(counting({2, 2}, gpu), integers({5}, {1}, i64, gpu));
  }
  for (int step = 0; step < 3; ++step) {
    rows = rows + rows;
  }
  const StreamScope scope(other);
  EXPECT_ERROR(values(rows + rows), data, "position 0 is 5");
  EXPECT_THAT(values(rows), ElementsAre(0, 0));
}

TEST_F(Streams, AFaultIsNotTakenByAStreamThatOnlySharesAnOperandOrFreedMemory) {
  const Tensor table = counting({2, 2}, gpu);
  const Tensor ids = integers({5}, {1}, i64, gpu);
  gpu.wait();
  const Tensor rows = embedding(table, ids);
  std::ignore = rows + rows;
  {
    const StreamScope scope(other);
    EXPECT_THAT(values(table + table), ElementsAre(0, 2, 4, 6));
    EXPECT_THAT(values(table), ElementsAre(0, 1, 2, 3));
  }
  EXPECT_ERROR(values(rows), data, "position 0 is 5");
}

TEST_F(Streams, ScopesMayEndInAnyOrder) {
  void* const usual = gpu.stream().native();
  auto outer = std::make_unique<StreamScope>(gpu.new_stream());
  auto inner = std::make_unique<StreamScope>(other);
  outer.reset();
  EXPECT_EQ(gpu.stream().native(), other.native());
  inner.reset();
  EXPECT_EQ(gpu.stream().native(), usual);
}

TEST(Lifetimes, TensorsOutliveTheirRuntimeWithWorkQueued) {
  Tensor sum;
  {
    const Tensor x = counting({2}, late_runtime().device("late"));
    sum = x + x;
  }
  EXPECT_THAT(values(tanh(sum - sum) + sum), ElementsAre(0, 2));
  sum = sum + sum;
}

TEST(Failures, OutOfMemoryAndALostDeviceAreTypedAndSpareTheCpu) {
  const Runtime frail = late_runtime("backend.late = {memory = 5000000, copies = 2}");
  const Device gpu = frail.device("late");
  const Tensor x = counting({2}, gpu);
  EXPECT_ERROR(empty({6000000}, u8, gpu), out_of_memory, "late:0", "it is full");
  EXPECT_EQ(empty({2500000}, u8, gpu).count(), 2500000);
  EXPECT_THAT(values(x + x), ElementsAre(0, 2));
  EXPECT_ERROR(values(x + x), device_lost, "fell off the bus");
  EXPECT_THAT(values(counting({2}, frail.cpu()) + 1), ElementsAre(1, 2));
}

}  // namespace
}  // namespace tensoryard::test
