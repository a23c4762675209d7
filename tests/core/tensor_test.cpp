// Making tensors, and their views.
#include <numeric>
#include <random>

#include "support/support.hpp"

namespace tensoryard::test {
namespace {

TEST(Tensor, SlicesAsNumPyDoes) {
  const Tensor x = counting({5});
  EXPECT_THAT(values(x.slice(0, {1, 100, 2})), ElementsAre(1, 3));
  EXPECT_THAT(values(x.slice(0, {.start = -2})), ElementsAre(3, 4));
  EXPECT_THAT(values(x.slice(0, {3, -100, -2})), ElementsAre(3, 1));
  EXPECT_THAT(values(x.slice(0, {.step = INT64_MIN})), ElementsAre(4));
  EXPECT_THAT(values(x.slice(0, {4, 2})), ElementsAre());
  EXPECT_EQ(x[-1].item<float>(), 4);
}

TEST(Tensor, ReshapeIsAViewWhenItCanBeAndRightEitherWay) {
  std::mt19937 generator(3);
  const Tensor base = counting({4, 6, 8});
  int views = 0;
  for (int round = 0; round < 300; ++round) {
    Shape order{0, 1, 2};
    std::shuffle(order.begin(), order.end(), generator);
    const Tensor view =
        base.slice(static_cast<int>(generator() % 3), {.step = generator() % 2 == 0 ? 2 : -1})
            .permute(order)
            .unsqueeze(1);
    Shape shape{2, 1, 3, -1, 4};
    std::shuffle(shape.begin(), shape.end(), generator);
    const Tensor reshaped = view.reshape(shape);
    ASSERT_EQ(values(reshaped), values(view));
    views += reshaped.data() == view.data() ? 1 : 0;
  }
  EXPECT_GT(views, 20);
  EXPECT_EQ(base.slice(0, {.step = 2}).reshape({2, 48}).strides(), Shape({96, 1}));
}

TEST(Tensor, RefusesViewsThatDoNotFit) {
  const Tensor x = counting({2, 3});
  EXPECT_ERROR(x.reshape({4, -1}), shape, "f32[2,3]", "[4,-1]");
  EXPECT_ERROR(x.permute({0, 0}), shape, "each axis");
  EXPECT_ERROR(x.select(1, 3), shape, "index 3");
  EXPECT_ERROR(x.transpose(0, 2), shape, "axis is 2");
  EXPECT_ERROR(x.broadcast_to({2, 4}), shape, "[2,4]");
  EXPECT_ERROR(x.as_strided({3}, {3}, 0), shape, "6 elements");
  EXPECT_ERROR(x.as_strided({3}, {INT64_MAX}, 0), shape, "2^58");
  EXPECT_ERROR(x.slice(0, {.step = 0}), argument, "step");
  EXPECT_ERROR(Tensor().shape(), argument, "unset");
  EXPECT_ERROR(add(x, Tensor()), argument, "add: b is missing");
}

TEST(Tensor, RefusesShapesPastItsLimits) {
  EXPECT_ERROR(empty({1, 1, 1, 1, 1, 1, 1, 1, 1}, f32, device()), shape, "at most 8 axes");
  EXPECT_ERROR(empty({-1}, f32, device()), shape, "negative");
  EXPECT_ERROR(empty({1LL << 40, 1LL << 40}, f32, device()), shape, "too large");
  EXPECT_ERROR(empty({1LL << 55}, f32, device()), out_of_memory, "cannot allocate");
  EXPECT_ERROR(empty({2, 48}, q8_0, device()), shape, "48", "32");
  EXPECT_ERROR(from_host(Floats{1, 2, 3}, {2, 2}, device()), shape, "16 bytes", "12");
  EXPECT_THAT(values(zeros({32}, q4_0, device())), Each(0));
}

TEST(Tensor, OutMustFitTheResult) {
  const Tensor x = counting({2, 3});
  EXPECT_ERROR(relu(x, {.out = counting({3, 2})}), shape, "out is f32[3,2]");
  EXPECT_ERROR(relu(x, {.out = full({2, 3}, 0, bf16)}), dtype, "out is bf16[2,3]");
  EXPECT_ERROR(relu(x, {.out = counting({3}).broadcast_to({2, 3})}), shape, "overlap");
  EXPECT_ERROR(relu(x, {.out = pack(x)}), argument, "read-only");
  EXPECT_EQ(values(x), values(counting({2, 3})));
}

TEST(Borrow, TakesNegativeStridesAndReleasesOnce) {
  Floats memory{0, 1, 2, 3, 4, 5};
  int releases = 0;
  {
    Tensor view = borrow(memory.data(), {3}, f32, runtime().cpu(),
                         {.strides = Shape{-1}, .byte_offset = 16, .release = [&] { ++releases; }});
    EXPECT_THAT(values(view), ElementsAre(4, 3, 2));
    const Tensor last = view[2];
    view = {};
    EXPECT_EQ(releases, 0);
  }
  EXPECT_EQ(releases, 1);
  EXPECT_ERROR(borrow(memory.data(), {1}, f32, runtime().cpu(), {.byte_offset = 2}), argument,
               "4 bytes");
}

TEST(Borrow, TwoBorrowsOfOneBufferAreSeenToOverlap) {
  Floats memory(3000);
  std::ranges::iota(memory, 0);
  const Floats before = memory;
  add(borrow(memory.data(), {2999}, f32, runtime().cpu()), 1,
      {.out = borrow(&memory[1], {2999}, f32, runtime().cpu())});
  EXPECT_EQ(memory, before);
}

TEST(Tensor, ARowOfPackedWeightsMovesToAnotherDevice) {
  const Device other = late_runtime().device("late");
  const Tensor packed = pack(counting({2, 3}, runtime().cpu()));
  ASSERT_TRUE(packed.is_packed());
  EXPECT_THAT(values(packed[1].to(other)), ElementsAre(3, 4, 5));
  EXPECT_EQ(packed[1][2].to(other).item<float>(), 5);
}

}  // namespace
}  // namespace tensoryard::test
