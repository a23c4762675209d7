// Elementwise ops, casts and reductions, at the edges of their dtypes.
#include "check/checker.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

Floats awkward_values() {
  Floats all{0, NAN};
  for (const float size : {1e-30F, 1e-4F, 0.3F, 0.5F, 0.75F, 1.0F, 1.5F, 2.0F, 2.5F, 3.0F, 9.0F,
                           20.0F, 80.0F, 1e3F, 1e5F, 1e10F, 1e30F, INFINITY}) {
    all.insert(all.end(), {size, -size});
  }
  return all;
}

TEST(Elementwise, AgreesWithTheReferenceOverTheWholeRange) {
  const Runtime oracle = check::reference_runtime(runtime());
  const Floats edge = awkward_values();
  const auto on = [&](const OpInfo& op, const Device& where) {
    const Tensor x = tensor(edge, {std::ssize(edge)}, f32, where);
    return values(call(op.name, op.operands.size() == 1
                                    ? std::vector<Value>{x}
                                    : std::vector<Value>{x.unsqueeze(1), x})[0]);
  };
  for (const OpInfo* op : ops()) {
    if (op->summary.starts_with("Elementwise")) {
      const Floats got = on(*op, device());
      const Floats wanted = on(*op, oracle.cpu());
      for (std::size_t index = 0; index < wanted.size(); ++index) {
        const float slack =
            std::isfinite(wanted[index]) ? (2e-5F * std::abs(wanted[index])) + 1e-34F : 0;
        ASSERT_THAT(got[index], testing::NanSensitiveFloatNear(wanted[index], slack))
            << op->name << " of " << edge[index / edge.size()] << ", " << edge[index % edge.size()];
      }
    }
  }
}

TEST(Elementwise, PromotesAsPyTorchDoes) {
  const auto sum_of = [](Dtype a, Dtype b) { return (full({1}, 1, a) + full({1}, 1, b)).dtype(); };
  EXPECT_EQ(sum_of(f16, bf16), f32);
  EXPECT_EQ(sum_of(u8, i8), i16);
  EXPECT_EQ(sum_of(u32, i8), i64);
  EXPECT_EQ(sum_of(u32, u8), u32);
  EXPECT_EQ(sum_of(i64, f16), f16);
  EXPECT_EQ(sum_of(f8_e4m3, f8_e5m2), bf16);
  EXPECT_EQ(sum_of(boolean, boolean), boolean);
  EXPECT_EQ((full({1}, 1, bf16) * 0.1).dtype(), bf16);
  EXPECT_EQ((full({1}, 1, bf16) * full({}, 1)).dtype(), bf16);
  EXPECT_EQ((full({1}, 1, i8) * 0.5).dtype(), f32);
}

TEST(Elementwise, IntegersWrapAndDivideTruly) {
  const Tensor bytes = integers({250, 3}, {2}, u8);
  EXPECT_THAT(values(bytes + 10), ElementsAre(4, 13));
  EXPECT_THAT(values(bytes + -4), ElementsAre(246, 255));
  EXPECT_THAT(values(bytes / 2), ElementsAre(125, 1.5));
  EXPECT_THAT(values(lt(bytes, 300)), Each(1));
  EXPECT_THAT(whole_values(integers({INT64_MAX}, {1}) + 1), ElementsAre(INT64_MIN));
  EXPECT_THAT(whole_values(pow(integers({2, -1, 3}, {3}), integers({-1, -3, 4}, {3}))),
              ElementsAre(0, -1, 81));
  EXPECT_ERROR(maximum(bytes, 300), argument, "300", "u8");
  EXPECT_ERROR(neg(full({1}, 1, boolean)), dtype, "not bool");
}

TEST(Elementwise, ClampTakesEitherBound) {
  const Tensor x = tensor({-2, 0.5, 7}, {3});
  EXPECT_THAT(values(clamp(x, {.min = 0})), ElementsAre(0, 0.5, 7));
  EXPECT_THAT(values(clamp(x, {.min = -1, .max = full({1}, 1)})), ElementsAre(-1, 0.5, 1));
  EXPECT_THAT(values(where(gt(x, 0), x, 9)), ElementsAre(9, 0.5, 7));
}

TEST(Cast, SaturatesAndTakesNanAsZero) {
  const Tensor x = tensor({1e30, -1e30, NAN, -1.9, 300}, {5});
  EXPECT_THAT(values(cast(x, {.dtype = i8})), ElementsAre(127, -128, 0, -1, 127));
  EXPECT_THAT(whole_values(cast(x, {.dtype = i64})), ElementsAre(INT64_MAX, INT64_MIN, 0, -1, 300));
  EXPECT_THAT(values(cast(x, {.dtype = f8_e4m3})),
              ElementsAre(448, -448, testing::IsNan(), -1.875, 288));
  EXPECT_THAT(values(cast(integers({-1, 256}, {2}), {.dtype = u8})), ElementsAre(0, 255));
  EXPECT_ERROR(cast(x, {.dtype = q8_0}), dtype, "use `quantize`");
}

TEST(Cast, RoundsToNearestEvenAndKeepsEveryNan) {
  const Tensor x = tensor({1 + 0x1p-8F, 1 + 0x3p-8F, sdk::bits_as<float>(0x7fffffffU),
                           sdk::bits_as<float>(0x7f800001U), 0x1p-133F},
                          {5});
  EXPECT_THAT(values(cast(x, {.dtype = bf16})),
              ElementsAre(1, 1 + 0x1p-6F, testing::IsNan(), testing::IsNan(), 0x1p-133F));
}

TEST(Arange, CountsInEitherDirection) {
  EXPECT_THAT(whole_values(arange(-1, {.start = 5, .step = -2, .device = device()})),
              ElementsAre(5, 3, 1));
  EXPECT_THAT(values(arange(1.0, {.step = 0.25, .device = device()})),
              ElementsAre(0, 0.25, 0.5, 0.75));
  EXPECT_ERROR(arange(1, {.step = 0, .device = device()}), argument, "step is 0");
}

TEST(Reductions, TiesGoToTheLowestIndexAndNanWins) {
  Floats long_row(70000, 1);
  long_row[1500] = long_row[69000] = 2;
  EXPECT_EQ(argmax(tensor(long_row, {70000})).item<std::int64_t>(), 1500);
  const Tensor x = tensor({3, 1, 1, 5, NAN, NAN, -INFINITY, -INFINITY, -INFINITY}, {3, 3});
  EXPECT_THAT(whole_values(argmin(x, {.axis = 1})), ElementsAre(1, 1, 0));
  EXPECT_THAT(values(max(x, {.axis = 1})), ElementsAre(3, testing::IsNan(), -INFINITY));
  EXPECT_ERROR(max(full({2, 0}, 0), {.axis = 1}), shape, "nothing to choose from");
}

TEST(Reductions, LongSumsDoNotStall) {
  EXPECT_EQ(sum(full({70000}, 1, bf16), {.dtype = f32}).item<float>(), 70000);
  EXPECT_EQ(sum(full({1000}, 200, u8)).item<std::int64_t>(), 200000);
  EXPECT_THAT(values(sum(full({2, 0}, 1), {.axis = 1})), ElementsAre(0, 0));
}

TEST(Quantize, NamesTheRowLengthAndTheBlockSize) {
  EXPECT_ERROR(quantize(full({2, 48}, 0), {.dtype = q8_0}), shape, "48", "32");
  EXPECT_ERROR(quantize(full({2, 384}, 0), {.dtype = q4_k}), shape, "384", "256");
}

TEST(Quantize, RefusesWhatItCannotHold) {
  for (const float bad : {NAN, INFINITY, 1e9F}) {
    Floats x(64, 1);
    x[40] = bad;
    EXPECT_ERROR(values(quantize(tensor(x, {2, 32}), {.dtype = q8_0})), data, "row 1");
  }
}

}  // namespace
}  // namespace tensoryard::test
