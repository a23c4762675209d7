// The quantizers.
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

TEST(Quantize, IsNoWorseThanGgmlOnNormalDataOfAnySize) {
  // ggml 1.0's relative L2 errors on normal data.
  const std::map<Dtype, double> ggml{
      {q4_0, 0.0862},   {q4_1, 0.0782},   {q5_0, 0.0427}, {q5_1, 0.0379},
      {q8_0, 0.0054},   {q8_1, 0.0054},   {q2_k, 0.296},  {q3_k, 0.151},
      {q4_k, 0.0714},   {q5_k, 0.0361},   {q6_k, 0.0178}, {q8_k, 0.0070},
      {iq4_nl, 0.0762}, {iq4_xs, 0.0767}, {mxfp4, 0.115}, {nvfp4, 0.0951}};
  for (const Dtype format : quantizable_formats()) {
    for (const double size : {0.02, 1.0, 3000.0}) {
      // nvfp4's units span too little for more.
      const Tensor x = normal({32, 2048}) * (format == nvfp4 ? std::clamp(size, 0.1, 300.0) : size);
      EXPECT_LT(relative_error(quantize(x, {.dtype = format}), x), ggml.at(format))
          << name(format) << " at " << size;
    }
  }
}

TEST(Quantize, HoldsConstantZeroAndTinyRows) {
  for (const Dtype format : quantizable_formats()) {
    SCOPED_TRACE(name(format));
    for (const double value : {-3.0, format == mxfp4 ? 6.0 : 5.0}) {  // mxfp4 has no 5
      EXPECT_LT(relative_error(quantize(full({256}, value), {.dtype = format}), full({256}, value)),
                2e-3);
    }
    for (const double value : {0.0, 1e-30, 1e-42}) {
      EXPECT_THAT(values(quantize(full({256}, value), {.dtype = format})),
                  Each(testing::FloatNear(0, 1e-20F)));
    }
  }
}

TEST(Quantize, RefusesWhatItsUnitsCannotHold) {
  for (const Dtype format : quantizable_formats()) {
    SCOPED_TRACE(name(format));
    if (format == mxfp4 || format == q8_k) {  // their units span all of f32
      for (const double size : {1e-30, 1e37}) {
        const Tensor x = normal({256}) * size;
        EXPECT_LT(relative_error(quantize(x, {.dtype = format}), x), 0.13);
      }
    } else {
      EXPECT_ERROR(quantize(full({256}, 9e9), {.dtype = format}), data, "row 0", "too large");
    }
    EXPECT_ERROR(quantize(full({256}, NAN), {.dtype = format}), data, "NaN");
    EXPECT_ERROR(quantize(full({256}, -INFINITY), {.dtype = format}), data, "infinit");
  }
}

TEST(Quantize, SaysWhenAFormatHasNoQuantizer) {
  for (const Dtype format : {iq1_s, iq2_xs, iq3_s, tq2_0, q1_0, q2_0, q4_z}) {
    EXPECT_ERROR(quantize(full({256}, 1), {.dtype = format}), dtype, std::string(name(format)),
                 "no quantizer");
  }
}

TEST(Quantize, WritesTheSumsThatGgmlKeepsBesideItsCodes) {
  const Tensor x = counting({256}) - 128;
  const auto narrow = sdk::load<formats::Q81>(quantize(x, {.dtype = q8_1}).data());
  EXPECT_NEAR(static_cast<float>(narrow.sum), -3600, 8);
  const auto wide = sdk::load<formats::Q8K>(quantize(x, {.dtype = q8_k}).data());
  EXPECT_NEAR(wide.unit * wide.sums[15], 1912, 8);
}

TEST(Quantize, ImportanceMovesTheErrorAwayFromWhatMatters) {
  const Tensor x = normal({32, 512});
  const Tensor importance = full({512}, 1);
  fill(100, {.out = importance.slice(0, {.step = 8})});
  const auto error_where_it_matters = [&](Dtype format, const Tensor& weights) {
    return relative_error(
        quantize(x, {.dtype = format, .importance = weights}).slice(1, {.step = 8}),
        x.slice(1, {.step = 8}));
  };
  for (const Dtype format : quantizable_formats()) {
    SCOPED_TRACE(name(format));
    if (format != q8_0 && format != q8_1 && format != q8_k) {
      // A power of two leaves little to choose.
      EXPECT_LT(error_where_it_matters(format, importance),
                (format == mxfp4 ? 1 : 0.8) * error_where_it_matters(format, {}));
    }
    EXPECT_ERROR(error_where_it_matters(format, -importance), data, "importance");
  }
}

}  // namespace
}  // namespace tensoryard::test
