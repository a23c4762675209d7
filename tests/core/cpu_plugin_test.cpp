// Paths of the tuned CPU kernels that only large or extreme inputs reach.
#include "check/checker.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

void expect_agreement(const std::vector<std::string>& calls) {
  check::Checker checker(runtime(), runtime().cpu());
  for (const std::string& line : calls) {
    const check::Words words = cli::split(line, ' ');
    checker.check_call(find_op(words[0]), {words.begin() + 1, words.end()});
  }
  EXPECT_THAT(checker.report().failures, testing::IsEmpty());
  EXPECT_EQ(checker.report().passed, std::ssize(calls));
}

TEST(CpuPlugin, ProductsSpanSeveralBandsAndPieces) {
  expect_agreement(
      {"linear f32[600,32] q4_0[300,32].packed bias=f32[300]",
       "linear bf16[25,4352] q6_k[33,4352].packed", "linear f32[25,2304] q2_k[33,2304]",
       "linear f32[97,4256] mxfp4[33,4256].packed precision=fast",
       "linear f32[13,4352] q5_k[33,4352].packed precision=fast",
       "linear f32[49,4224] q1_0[17,4224] precision=fast", "linear f32[3,20000] bf16[5,20000]",
       "linear f32[70,64] f32[2,64]", "linear f32[9,96] q8_0[3,70,96].packed[2,32:]",
       "matmul f32[2,13,2100] bf16[2,2100,40]"});
}

TEST(CpuPlugin, TheFirstTileRunsWhileWeightsAreWidened) {
  expect_agreement({"linear f32[13,2304] q4_k[40,2304].packed bias=f32[40]",
                    "linear f32[17,32] iq4_nl[64,32].packed",
                    "linear f32[14,512] q3_k[80,512].packed",
                    "linear f32[18,2592] q5_1[70,2592] bias=f32[70]",
                    "linear f32[20,0] q4_0[70,0] bias=f32[70]"});
}

TEST(CpuPlugin, F16WeightsAreRightAtEachRowCount) {
  expect_agreement({"linear f32[3,75] f16[35,75].packed bias=f32[35]",
                    "linear f16[7,2100] f16[35,2100].packed", "linear bf16[26,1090] f16[64,1090]",
                    "matmul f16[2,9,600] f16[2,600,40]"});
}

TEST(CpuPlugin, FastMeetsItsBoundOnManyRowsAndColumnsInEachFormatOf256) {
  const Device cpu = runtime().cpu();
  const auto expect_within_bound = [&](const Tensor& weights) {
    SCOPED_TRACE(to_string(weights));
    const Tensor x = normal({37, weights.extent(1)}, f32, cpu);
    const Tensor bias = normal({weights.extent(0)}, f32, cpu);
    const Tensor exact = linear(x, dequantize(weights), {.bias = bias});
    for (const Tensor& w : {weights, pack(weights)}) {
      EXPECT_LT(relative_error(linear(x, w, {.bias = bias, .precision = Precision::fast}), exact),
                1e-2);
    }
  };
  for (const Dtype format : {q2_k, q3_k, q4_k, q5_k, q6_k, iq4_xs}) {
    expect_within_bound(normal({520, 256}, format, cpu));
  }
  expect_within_bound(normal({512, 4352}, q3_k, cpu));
}

TEST(CpuPlugin, AmongManyFastRowsANanSpoilsOnlyItsOwn) {
  const Device cpu = runtime().cpu();
  const Tensor x = full({40, 256}, 2, f32, cpu);
  fill(NAN, {.out = x[0][5]});
  fill(INFINITY, {.out = x[1][200]});
  fill(0, {.out = x[2]});
  fill(1e-35, {.out = x[3]});
  fill(1e-44, {.out = x[4]});
  const Tensor w = pack(ones({512, 256}, q4_k, cpu));
  const Floats y = values(linear(x, w, {.precision = Precision::fast}).select(1, 0));
  EXPECT_TRUE(std::isnan(y[0]));
  EXPECT_FALSE(std::isfinite(y[1]));
  EXPECT_EQ(y[2], 0);
  EXPECT_TRUE(std::isfinite(y[3]) && std::isfinite(y[4]));
  EXPECT_THAT(Floats(y.begin() + 5, y.end()), Each(testing::FloatNear(512, 1e-3F)));
}

TEST(CpuPlugin, AFewRowsReadPlainWeightsInPlace) {
  expect_agreement(
      {"linear f32[1,16448] q8_0[19,16448] bias=f32[19]", "linear f32[1,64] q8_0[70,96][::-2,32:]",
       "linear f32[2,75] f32[35,75] bias=f32[35]", "linear f32[4,16400] f16[7,16400]"});
}

TEST(CpuPlugin, ProductsGiveTheSameBitsHoweverRowsAreShared) {
  const auto with = [](const char* config, Precision precision) {
    const Device cpu = late_runtime(config).cpu();
    return values(linear(normal({70, 2560}, f32, cpu), normal({64, 2560}, q4_k, cpu),
                         {.precision = precision}));
  };
  for (const Precision precision : {Precision::accurate, Precision::fast}) {
    EXPECT_EQ(with("threads = 1", precision), with("threads = 7", precision));
  }
}

TEST(CpuPlugin, LongLinesGiveTheSameBitsHoweverTheyAreShared) {
  const auto with = [](const char* config) {
    const Tensor x = normal({2, 300'000}, f32, late_runtime(config).cpu());
    const Tensor coarse = cast(x * 3, {.dtype = i64}).flip(1);
    return std::tuple(value_bits(cumsum(x)), whole_values(sort(x).indices),
                      whole_values(sort(coarse).indices),
                      whole_values(topk(coarse, {.k = 99}).indices));
  };
  EXPECT_TRUE(with("threads = 1") == with("threads = 7"));
}

TEST(CpuPlugin, SortsALongLineWhoseKeysCrowdTogether) {
  for (const char* const config : {"threads = 1", "threads = 3"}) {
    const Tensor x = cast(normal({200'000}, f32, late_runtime(config).cpu()) * 1e5, {.dtype = i64});
    fill(INT64_MIN, {.out = x[7]});
    fill(int64_t{1} << 40, {.out = x[9]});
    std::vector<std::int64_t> wanted = whole_values(x);
    std::ranges::sort(wanted);
    EXPECT_TRUE(whole_values(sort(x).values) == wanted);
    wanted.resize(90'000);
    EXPECT_TRUE(whole_values(topk(x, {.k = 90'000, .largest = false}).values) == wanted);
  }
}

TEST(CpuPlugin, FastHoldsForHugeActivationsAndForAnyNumberOfSteps) {
  const Device cpu = runtime().cpu();
  for (const float size : {1.0F, 0x1p119F}) {
    for (const int depth : {32, 64, 128, 160, 544, 1056}) {
      const Tensor x = normal({5, depth}, f32, cpu) * size;
      const Tensor w = quantize(normal({256, depth}, f32, cpu) * 0.01, {.dtype = q8_0});
      EXPECT_LT(relative_error(linear(x, pack(w), {.precision = Precision::fast}),
                               linear(x, w, {.dtype = f64})),
                1e-2)
          << size << " " << depth;
    }
  }
}

TEST(CpuPlugin, ExpertsSplitIntoGroupsOfRowsAndRangesOfColumns) {
  expect_agreement({"moe_linear f32[350,32] q4_0[2,20,32].packed i32[350,2]",
                    "moe_linear bf16[30,256] q4_k[3,386,256].packed u8[30,2]",
                    "moe_linear f32[1,3,512] q8_0[5,514,512] i64[1,3]",
                    "moe_linear f32[9,64] bf16[4,64,257].T i64[9,2]",
                    "moe_linear f32[4,64] q8_0[5,96,64].packed[::-2,32:] i64[4,2]"});
}

TEST(CpuPlugin, ExpertsGiveTheSameBitsAtAnyThreadCount) {
  const auto with = [](const char* config) {
    const Device cpu = late_runtime(config).cpu();
    return values(moe_linear(normal({9, 512}, f32, cpu), normal({2, 258, 512}, q8_0, cpu),
                             integers({0, 1, 0, 0, 0, 1, 0, 0, 0}, {9, 1}, i32, cpu)));
  };
  EXPECT_EQ(with("threads = 1"), with("threads = 7"));
}

TEST(CpuPlugin, ResultsTooLargeForTheCacheAreRightAlignedOrNot) {
  for (const std::int64_t width : {4096, 4099}) {
    const Tensor x = normal({1, width}, bf16).broadcast_to({3200, width});
    for (const auto& op : std::vector<std::function<Tensor(const Tensor&)>>{
             [](const Tensor& rows) { return rows + rows; },
             [](const Tensor& rows) { return rms_norm(rows, {.dtype = f16}); }}) {
      EXPECT_FALSE(max(cast(ne(op(x), op(x[0])), {.dtype = bf16})).item<bool>());
    }
  }
}

TEST(CpuPlugin, ArangeCountsPastOneTaskAndPastTheIntegersOfF32) {
  expect_agreement({"arange stop=140000", "arange stop=3 start=-1.5 step=0.001",
                    "arange stop=3000 dtype=bf16",
                    "arange stop=16779000 start=16777000 dtype=f32"});
}

TEST(CpuPlugin, NormsHoldWhereSquaresLeaveTheRangeOfF32) {
  for (const float size : {0x1p100F, 0x1p-100F}) {
    EXPECT_THAT(values(rms_norm(full({3}, size, bf16), {.eps = 0})), Each(1));
    EXPECT_THAT(values(layer_norm(tensor({size, 3 * size}, {2}), {.eps = 0})), ElementsAre(-1, 1));
  }
}

}  // namespace
}  // namespace tensoryard::test
