#include "check/checker.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

using testing::FloatEq;
using testing::FloatNear;

const Device& reference() {
  static const Device cpu = check::reference_runtime(runtime()).cpu();
  return cpu;
}

TEST(Attention, ReadsHeadsThroughAView) {
  const Tensor zero = full({1, 2, 2, 1}, 0);
  const Tensor v = tensor({1, 10, 3, 30}, {1, 2, 2, 1}).transpose(1, 2);
  EXPECT_THAT(values(attention(zero, zero, v)),
              ElementsAre(FloatEq(2), FloatEq(2), FloatEq(20), FloatEq(20)));
}

TEST(Attention, GivesZeroForARowThatIsAllMasked) {
  const Tensor zero = full({1, 1, 2, 1}, 0);
  const Tensor mask = tensor({0, 0, -INFINITY, -INFINITY}, {2, 2});
  EXPECT_THAT(values(attention(zero, zero, tensor({2, 4}, {1, 1, 2, 1}), {.mask = mask})),
              ElementsAre(FloatEq(3), 0));
}

TEST(Attention, AlignsTheLastQueryWithTheLastKeyInUse) {
  const Tensor v = tensor({3, 6, 9}, {1, 1, 3, 1});
  const Tensor k = full({1, 1, 3, 1}, 0);
  EXPECT_THAT(values(attention(full({1, 1, 1, 1}, 0), k, v, {.causal = true})),
              ElementsAre(FloatEq(6)));
  EXPECT_THAT(values(attention(full({2, 1, 2, 1}, 0), k, v,
                               {.lengths = integers({2, 1}, {2}), .causal = true})),
              ElementsAre(FloatEq(3), FloatEq(4.5), 0, FloatEq(3)));
}

TEST(Attention, TakesMoreBatchesOrHeadsThanAGridHas) {
  for (const Shape& shape : {Shape{65536, 1, 1, 8}, Shape{1, 65536, 1, 8}}) {
    const Tensor zero = full({1}, 0).broadcast_to(shape);
    EXPECT_THAT(values(attention(zero, zero, full({1}, 3).broadcast_to(shape))), Each(FloatEq(3)));
  }
}

TEST(Attention, IsUntouchedByAHiddenNan) {
  for (const Dtype dtype : {f32, bf16}) {
    const Tensor q = normal({1, 1, 40, 64}, dtype);
    const Tensor k = copy(q);
    const Tensor v = copy(q.flip(2));
    const Tensor keeps = lt(counting({40}), 37);
    const Tensor wanted = attention(q, k, v, {.causal = true}).slice(2, {0, 37});
    const Tensor masked = attention(q, k, v, {.mask = keeps});
    fill(NAN, {.out = k.slice(2, {38, 40})});
    fill(NAN, {.out = v.slice(2, {37, 40})});
    const Tensor causal = attention(q, k, v, {.causal = true});
    EXPECT_LT(relative_error(causal.slice(2, {0, 37}), wanted), 8e-3);
    EXPECT_THAT(values(causal.slice(2, {37, 40})), Each(testing::IsNan()));
    EXPECT_LT(relative_error(attention(q, k, v, {.mask = keeps}), masked), 8e-3);
    EXPECT_LT(relative_error(attention(q, k, v, {.lengths = integers({37}, {1})}), masked), 8e-3);
  }
}

TEST(Attention, MatchesTheReferenceOnLongCachesAndWideHeads) {
  struct Case {
    Shape q, k;
    Dtype dtype, cache;
  };
  for (const auto& [q_shape, k_shape, dtype, cache] :
       {Case{{1, 3, 1, 128}, {1, 1, 2100, 128}, f32, f16},
        Case{{1, 2, 1, 64}, {1, 2, 1100, 64}, f32, q8_0},
        Case{{1, 2, 70, 128}, {1, 1, 140, 128}, bf16, bf16},
        Case{{1, 1, 33, 128}, {1, 1, 40, 128}, f16, f16},
        Case{{1, 1, 20, 300}, {1, 1, 30, 300}, f32, bf16},
        Case{{1, 1, 2, 4}, {1, 1, 300'000, 4}, f32, f32}}) {
    const auto on = [&](const Device& where, std::optional<Dtype> result) {
      const Tensor k = normal(k_shape, cache).to(where);
      return attention(normal(q_shape, dtype).to(where), k, k.flip(2),
                       {.causal = true, .dtype = result});
    };
    EXPECT_LT(relative_error(on(device(), dtype), on(reference(), f64)), dtype == f32 ? 1e-5 : 4e-3)
        << to_string(k_shape);
  }
}

TEST(Attention, MatchesTheReferenceOnPromptsOfAnyWidthAndDtype) {
  struct Case {
    std::int64_t keys, width, value_width;
    Dtype dtype, cache;
    double bound;
  };
  for (const auto& [keys, width, value_width, dtype, cache, bound] :
       {Case{70, 64, 64, f32, f16, 1e-3}, Case{45, 80, 40, bf16, f16, 4e-3},
        Case{45, 192, 256, f32, bf16, 4e-3}, Case{45, 96, 96, f16, f16, 1e-3},
        Case{300, 32, 32, f32, q8_0, 1e-5}, Case{50, 37, 130, f32, f32, 1e-5}}) {
    const auto on = [&](const Device& where, Dtype result) {
      return attention(normal({1, 35, 2, width}, dtype).to(where).transpose(1, 2),
                       normal({1, 1, keys, width}, cache).to(where),
                       normal({1, 1, keys, value_width}, cache).to(where).flip(2),
                       {.mask = normal({35, keys}).to(where),
                        .lengths = integers({keys - 3}, {1}, i32, where),
                        .causal = true,
                        .dtype = result});
    };
    EXPECT_LT(relative_error(on(device(), dtype), on(reference(), f64)), bound) << width;
  }
}

// Rows past a length are NaN, as in a cache that was never cleared.
TEST(Attention, MatchesTheReferenceOnABatchOfUnequalLengths) {
  struct Case {
    std::int64_t queries, width;
    Dtype dtype, cache;
    double bound;
  };
  for (const auto& [queries, width, dtype, cache, bound] :
       {Case{70, 128, bf16, bf16, 4e-3}, Case{70, 72, f32, f16, 1e-3}, Case{1, 128, f32, f16, 1e-5},
        Case{5, 40, f32, bf16, 1e-5}}) {
    const auto on = [&](const Device& where, Dtype result) {
      const Tensor k = normal({3, 300, 2, width}, cache).to(where).transpose(1, 2);
      const Tensor v = copy(k.flip(3));
      for (const Tensor& cached : {k, v}) {
        fill(NAN, {.out = cached.slice(2, {270, 300})});
        fill(NAN, {.out = cached[1]});
      }
      return attention(
          normal({3, 4, queries, width}, dtype).to(where), k, v,
          {.lengths = integers({270, 0, 33}, {3}, i32, where), .causal = true, .dtype = result});
    };
    EXPECT_LT(relative_error(on(device(), dtype), on(reference(), f64)), bound) << width;
  }
}

TEST(Attention, OfOneQueryIsUntouchedByAHiddenNan) {
  const Tensor q = normal({1, 2, 1, 64}, f32);
  const Tensor k = normal({1, 1, 700, 64}, bf16);
  const Tensor v = copy(k.flip(2));
  const Tensor keeps = ne(counting({700}), 333);
  const Tensor wanted = attention(q, k, v, {.mask = keeps});
  fill(NAN, {.out = v.slice(2, {333, 334})});
  EXPECT_LT(relative_error(attention(q, k, v, {.mask = keeps}), wanted), 1e-5);
}

TEST(Attention, TakesQueriesThatTheCachesDtypeCannotHold) {
  const Tensor k = tensor({-0x1p-17F, -0x1p-16F}, {1, 1, 2, 1}, f16).broadcast_to({1, 1, 2, 8});
  const Tensor v = tensor({0, 1}, {1, 1, 2, 1}, f16).broadcast_to({1, 1, 2, 8});
  EXPECT_THAT(values(attention(full({1, 1, 32, 8}, 0x1p17), copy(k), copy(v), {.scale = 0.125})),
              Each(FloatNear(1 / (1 + std::exp(1.0F)), 1e-5)));
}

TEST(Attention, RefusesWhatDoesNotFit) {
  const Tensor x = full({1, 2, 3, 4}, 1);
  EXPECT_ERROR(attention(full({1, 3, 3, 4}, 1), x, x), shape, "3 heads", "no multiple");
  EXPECT_ERROR(attention(x[0], x, x), shape, "q is f32[2,3,4]");
  EXPECT_ERROR(attention(x, x, x, {.mask = integers({1}, {1})}), dtype, "mask is i64[1]");
  EXPECT_ERROR(values(attention(x, x, x, {.lengths = integers({4}, {1})})), data, "is 4", "[0, 4)");
  EXPECT_THAT(values(attention(x, x, x)), Each(FloatEq(1)));
}

TEST(Rope, IsRightAtAFarPosition) {
  Floats row(128, 0);
  std::fill_n(row.begin(), 64, 1);
  const Floats turned =
      values(rope(tensor(row, {1, 128}), integers({131071}, {1}), {.base = 500000}));
  for (int pair = 0; pair < 64; ++pair) {
    const double angle = 131071 * std::pow(500000, -pair / 64.0);
    EXPECT_NEAR(turned[pair], std::cos(angle), 1e-5);
    EXPECT_NEAR(turned[64 + pair], std::sin(angle), 1e-5);
  }
}

TEST(Rope, PairsNeighboursOrHalvesAndTakesGivenFrequencies) {
  const Tensor x = tensor({1, 2, 3, 4}, {1, 4});
  const Tensor quarter_and_none = tensor({1.57079633F, 0}, {2});
  const auto near = [](float value) { return FloatNear(value, 1e-5); };
  EXPECT_THAT(values(rope(x, integers({1}, {1}), {.freqs = quarter_and_none})),
              ElementsAre(near(-3), near(2), near(1), near(4)));
  EXPECT_THAT(
      values(rotate(x, tensor({0, 1}, {2}), tensor({1, 0}, {2}), {.style = Pairing::interleaved})),
      ElementsAre(-2, 1, 3, 4));
  EXPECT_ERROR(rope(full({2, 2, 3, 4}, 1), full({2, 3}, 0)), shape, "positions is f32[2,3]");
}

TEST(TimestepEmbedding, GivesSinesThenCosines) {
  const auto near = [](double value) { return FloatNear(static_cast<float>(value), 1e-6); };
  EXPECT_THAT(values(timestep_embedding(tensor({500}, {1}), {.dim = 5, .max_period = 100})),
              ElementsAre(near(std::sin(500)), near(std::sin(5)), near(std::cos(500)),
                          near(std::cos(5)), 0));
}

TEST(TimestepEmbedding, KeepsEveryFrequencyRightOverAWideRow) {
  const Floats got =
      values(timestep_embedding(tensor({999.25}, {}), {.dim = 1200, .shift = 0, .flip = true}));
  for (int index = 0; index < 600; ++index) {
    const double angle = 999.25 * std::pow(10000, -index / 600.0);
    EXPECT_NEAR(got[index], std::cos(angle), 2e-6);
    EXPECT_NEAR(got[600 + index], std::sin(angle), 2e-6);
  }
}

}  // namespace
}  // namespace tensoryard::test
