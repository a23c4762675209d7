// moe_linear.
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

/// One `linear` in f64 on the CPU for each id. x is [tokens, k, K], and ids is [tokens, k].
Tensor one_at_a_time(const Tensor& x, const Tensor& w, const Tensor& ids) {
  const Device cpu = runtime().cpu();
  const Tensor inputs = cast(x, {.dtype = f32}).to(cpu).reshape({ids.count(), x.extent(-1)});
  const Tensor experts = cast(w, {.dtype = f32}).to(cpu);
  std::vector<Tensor> rows;
  for (const std::int64_t id : whole_values(ids)) {
    rows.push_back(linear(inputs[std::ssize(rows)], experts[id], {.dtype = f64}));
  }
  return concat(rows).reshape({ids.extent(0), ids.extent(1), w.extent(1)});
}

/// Expert e's one row is [e + 1, 10].
Tensor small_experts() { return tensor({1, 10, 2, 10, 3, 10}, {3, 1, 2}); }

TEST(MoeLinear, GivesATokensExpertsOneRowOrOneEach) {
  const Tensor ids = integers({2, 0, 1, 1}, {2, 2});
  const Tensor shared = moe_linear(tensor({1, 2, 3, 4}, {2, 2}), small_experts(), ids);
  EXPECT_EQ(to_string(shared), "f32[2,2,1]");
  EXPECT_THAT(values(shared), ElementsAre(23, 21, 46, 46));
  EXPECT_THAT(values(moe_linear(counting({2, 2, 2}), small_experts(), ids)),
              ElementsAre(10, 32, 58, 82));
  EXPECT_THAT(values(moe_linear(tensor({1, 2}, {1, 2}), small_experts(), ids)),
              ElementsAre(23, 21, 22, 22));
  EXPECT_EQ(to_string(moe_linear(full({2}, 1, bf16), small_experts(), ids[0])), "bf16[2,1]");
}

TEST(MoeLinear, MeetsItsErrorBoundsOnPlainAndPackedExpertsWithoutExpandingThem) {
  const Tensor x = normal({13, 2, 256});
  std::vector<std::int64_t> chosen(26, 3);  // one busy expert, two with a few rows, one idle
  chosen[1] = chosen[8] = chosen[9] = 0;
  chosen[20] = 2;
  const Tensor ids = integers(chosen, {13, 2}, i32);
  for (const Dtype dtype : {q4_k, q8_0, bf16, f32}) {
    const Tensor weights = normal({4, 40, 256}, dtype);
    const Tensor exact = one_at_a_time(x, weights, ids);
    for (const Tensor& w : {weights, pack(weights)}) {
      SCOPED_TRACE(to_string(w));
      EXPECT_LT(relative_error(moe_linear(x, w, ids), exact), dtype == f32 ? 1e-5 : 4e-3);
      EXPECT_LT(relative_error(moe_linear(x, w, ids, {.precision = Precision::fast}), exact), 1e-2);
      EXPECT_FALSE(explain("moe_linear", {x, w, ids}).takes(Step::dequantize));
    }
  }
}

TEST(MoeLinear, TakesAnyViewOfItsExperts) {
  const Tensor ids = integers({1, 0, 2, 1, 0, 0}, {3, 2});
  const Tensor weights = normal({3, 64, 64}, q8_0);
  for (const Tensor& whole : {weights, pack(weights)}) {
    for (const Tensor& w :
         {whole.flip(0), whole.transpose(1, 2), whole.transpose(0, 1), whole.slice(1, {32, 64}),
          whole.slice(1, {3, 50}), whole.slice(2, {5, 45}), whole.reshape({8, 24, 64}),
          whole.reshape({6, 32, 64}), whole[1].broadcast_to({3, 64, 64})}) {
      SCOPED_TRACE(to_string(w) + " with strides " + to_string(w.strides()));
      const Tensor x = normal({2, 3, w.extent(2)}).transpose(0, 1);
      EXPECT_LT(relative_error(moe_linear(x, w, ids), one_at_a_time(x, w, ids)), 4e-3);
    }
  }
}

TEST(MoeLinear, TakesAnyViewOfAnyIntegersFromTheHostOrTheDevice) {
  for (const Dtype dtype : {u8, i8, i16, i32, u32, i64}) {
    for (const Device& home : {runtime().cpu(), device()}) {
      const Tensor ids = integers({0, 1, 2, 0}, {2, 2}, dtype, home).transpose(0, 1);
      EXPECT_THAT(values(moe_linear(tensor({1, 0, 2, 0}, {2, 2}), small_experts(), ids)),
                  ElementsAre(1, 3, 4, 2));
    }
  }
}

TEST(MoeLinear, RejectsAnIdThatNamesNoExpertAndGoesOn) {
  const Tensor x = full({32}, 1);
  const Tensor weights = ones({3, 1, 32}, q8_0);
  for (const Tensor& w : {weights, pack(weights)}) {
    EXPECT_ERROR(values(moe_linear(x, w, integers({0, 3}, {2}))), data, "position 1 is 3",
                 "[0, 3)");
    EXPECT_ERROR(values(moe_linear(x, w, integers({-1}, {1}, i8))), data, "is -1");
    EXPECT_ERROR(values(moe_linear(x, w, integers({1LL << 32}, {1}))), data, "is 4294967296");
    EXPECT_THAT(values(moe_linear(x, w, integers({2}, {1}))), ElementsAre(32));
  }
  EXPECT_ERROR(values(moe_linear(x, full({0, 1, 32}, 1), integers({0}, {1}))), data, "[0, 0)");
}

TEST(MoeLinear, ANanReachesOnlyTheRowsThatUseIt) {
  const Tensor w = tensor({1, 1, NAN, NAN}, {2, 1, 2});
  const Floats y =
      values(moe_linear(tensor({1, 2, NAN, 0, 3, 4}, {3, 2}), w, integers({0, 0, 0}, {3, 1})));
  EXPECT_THAT(y, ElementsAre(3, testing::IsNan(), 7));
}

TEST(MoeLinear, NamesTheShapesThatDisagree) {
  const Tensor w = small_experts();
  const Tensor ids = integers({0, 1, 2, 0}, {2, 2});
  EXPECT_ERROR(moe_linear(full({2, 3}, 1), w, ids), shape,
               "moe_linear: x is f32[2,3] but w is f32[3,1,2]; their last axes must match");
  EXPECT_ERROR(moe_linear(full({3, 2}, 1), w, ids), shape, "x is f32[3,2] but ids is i64[2,2]");
  EXPECT_ERROR(moe_linear(full({2}, 1), w, ids), shape, "[..., K] or [..., k, K]");
  EXPECT_ERROR(moe_linear(full({2, 2}, 1), w[0], ids), shape, "[E, N, K]");
  EXPECT_ERROR(moe_linear(full({2}, 1), w, ids[0][0]), shape, "ids is i64[]");
  EXPECT_ERROR(moe_linear(full({2}, 1), w, full({1}, 0)), dtype, "ids is f32[1]", "integer");
}

}  // namespace
}  // namespace tensoryard::test
