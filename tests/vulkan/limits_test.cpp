// Small inputs that reach the strict layer's limits, and long ones that reach lavapipe's.
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

TEST(Limits, ATableMayBeLargerThanTheStorageRange) {
  const Tensor table = copy(counting({1025, 1}).broadcast_to({1025, 256}));
  const Tensor rows = embedding(table, integers({0, 1024}, {2}));
  EXPECT_THAT(values(rows[0]), Each(0));
  EXPECT_THAT(values(rows[1]), Each(1024));
}

TEST(Limits, AViewMayStartAtAnyElement) {
  const Tensor tail = tensor({9, 1, 2, 3}, {4}, f16).slice(0, {1, 4});
  EXPECT_THAT(values(tail + tail), ElementsAre(2, 4, 6));
  const Tensor blocks = normal({3, 32}, q8_0, runtime().cpu());
  EXPECT_EQ(values(dequantize(blocks.to(device())[1])), values(blocks[1]));
}

TEST(Limits, WorkMayNeedMoreGroupsThanOneDispatchHas) {
  EXPECT_THAT(values(matmul(full({1025, 1}, 1), full({1, 1}, 2))), Each(2));
  constexpr std::int64_t count = (23 * 1024) + 1;  // a rectangle, a line and a rest
  EXPECT_EQ(values(arange(count, {.dtype = f32, .device = device()})),
            values(counting({count}, runtime().cpu())));
}

// Lavapipe ends a thread's loops after 65,535 turns.
TEST(Limits, NoThreadLoopsOverAWholeLongAxis) {
  const Tensor one = full({1}, 1);
  EXPECT_THAT(values(sum(one.broadcast_to({1 << 26}))), ElementsAre(1 << 26));
  const Tensor row = counting({16}).broadcast_to({1 << 20, 16});
  EXPECT_EQ(values(mean(row, {.axis = 0})), values(counting({16})));
}

TEST(Limits, CopiesMayBeLargerThanAllTheStagingMemory) {
  const Tensor host = arange(10'000'001, {.dtype = i32, .device = runtime().cpu()});
  const Tensor busy = neg(counting({4}));  // so that mapped memory is staged too
  const Tensor there = host.to(device());
  EXPECT_TRUE(there.to_vector<std::int32_t>() == host.to_vector<std::int32_t>());
}

}  // namespace
}  // namespace tensoryard::test
