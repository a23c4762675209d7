// The norms, softmax and the modulation ops.
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

TEST(RmsNorm, TakesEveryPairOfDtypes) {
  for (const Dtype dtype : {f32, f16, bf16}) {
    for (const Dtype weight : {f32, f16, bf16}) {
      const Tensor y =
          rms_norm(full({4}, 2, dtype), {.weight = tensor({1, 2, 3, 4}, {4}, weight), .eps = 0});
      EXPECT_EQ(y.dtype(), dtype);
      EXPECT_THAT(values(y), ElementsAre(1, 2, 3, 4));
    }
  }
}

TEST(RmsNorm, SquaresPastTheRangeOfItsDtype) {
  EXPECT_THAT(values(rms_norm(full({4}, 8000, f16))), Each(1));
  EXPECT_THAT(values(rms_norm(full({4}, 7e9))), Each(testing::FloatEq(1)));
}

TEST(RmsNorm, TakesMoreRowsThanAGridAxisHolds) {
  for (const Shape& shape : {Shape{65536, 1, 4}, Shape{1, 65536, 4}, Shape{65536, 1, 1, 4}}) {
    EXPECT_EQ(values(rms_norm(full(shape, 2), {.eps = 0})), Floats(262144, 1));
  }
}

TEST(LayerNorm, TakesTheVarianceFromCentredValues) {
  EXPECT_THAT(values(layer_norm(tensor({100001, 100003}, {2}), {.eps = 0})), ElementsAre(-1, 1));
}

TEST(NormModulate, IsTheNormFollowedByModulate) {
  const Tensor x = normal({3, 200}, bf16);
  const Tensor scale = normal({1, 200}, bf16);
  const Tensor shift = normal({200}, bf16);
  EXPECT_LT(relative_error(norm_modulate(x, scale, shift, {.norm = Norm::layer}),
                           modulate(layer_norm(x), scale, shift)),
            1e-3);
  EXPECT_ERROR(norm_modulate(x, scale, shift, {.bias = shift}), argument, "bias needs norm=layer");
}

TEST(AdaValues, RoundsTheTableFirst) {
  EXPECT_THAT(values(ada_values(full({1, 1}, 1.00390625), full({1}, 0.00390625, bf16))),
              ElementsAre(1));
}

TEST(AdaValues, GivesEachPartContiguously) {
  const Tensor parts = ada_values(tensor({100, 200, 300, 400}, {2, 2}), counting({2, 4}));
  EXPECT_EQ(parts.shape(), Shape({2, 2, 2}));
  EXPECT_TRUE(parts[1].is_contiguous());
  EXPECT_THAT(values(parts), ElementsAre(100, 201, 104, 205, 302, 403, 306, 407));
  EXPECT_ERROR(ada_values(full({9, 4}, 0), full({2, 35}, 0)), shape, "timestep is f32[2,35]", "36");
}

TEST(Modulate, RoundsAfterEachStep) {
  // In bf16, 1 + 2^-8 is 1. Without that rounding the answer would be 1.
  EXPECT_THAT(
      values(modulate(full({1}, 256, bf16), full({1}, 0x1p-8, bf16), full({1}, -256, bf16))),
      ElementsAre(0));
}

TEST(GatedResidual, RoundsTheProduct) {
  // 17 * 17 is 288 in bf16.
  EXPECT_THAT(values(gated_residual(full({1}, -288), full({1}, 17, bf16), full({1}, 17, bf16))),
              ElementsAre(0));
}

TEST(Softmax, GivesZerosForARowOfMinusInfinity) {
  const Floats y =
      values(softmax(tensor({-INFINITY, -INFINITY, 1e30, 1e30, 0, -INFINITY, NAN, 1}, {4, 2})));
  EXPECT_THAT(y, ElementsAre(0, 0, 0.5, 0.5, 1, 0, testing::IsNan(), testing::IsNan()));
}

TEST(Softmax, TakesAVeryLongRow) { EXPECT_THAT(values(softmax(full({16384}, 3))), Each(0x1p-14F)); }

}  // namespace
}  // namespace tensoryard::test
