#include <numeric>

#include "support/support.hpp"

namespace tensoryard::test {
namespace {

/// Holds a result to a stable sort of each line of x, which has no NaN.
void expect_order(const Sorted& got, const Tensor& x, int axis, bool is_descending) {
  const auto lines_of = [&](const Tensor& tensor) { return tensor.transpose(axis, -1); };
  const Floats given = values(lines_of(x));
  std::vector<std::int64_t> indices;
  Floats sorted;
  std::vector<std::int64_t> order(x.extent(axis));
  for (auto line = given.begin(); line != given.end(); line += x.extent(axis)) {
    std::ranges::iota(order, 0);
    std::ranges::stable_sort(order, {},
                             [&](std::int64_t at) { return is_descending ? -line[at] : line[at]; });
    for (const std::int64_t at : std::span(order).first(got.values.extent(axis))) {
      indices.push_back(at);
      sorted.push_back(line[at]);
    }
  }
  EXPECT_TRUE(whole_values(lines_of(got.indices)) == indices) << to_string(x);
  EXPECT_TRUE(values(lines_of(got.values)) == sorted) << to_string(x);
}

TEST(Sort, PutsNanAboveAllAndKeepsTiesInOrder) {
  for (const Dtype dtype : {f32, bf16, f16, f64}) {
    const Tensor x =
        tensor({-NAN, 0, INFINITY, -0.0F, NAN, -INFINITY, 0, -2}, {8}, dtype, runtime().cpu())
            .to(device());
    const auto [up, up_indices] = sort(x);
    EXPECT_THAT(whole_values(up_indices), ElementsAre(5, 7, 1, 3, 6, 2, 0, 4));
    EXPECT_EQ(value_bits(up.to(runtime().cpu())),
              value_bits(tensor({-INFINITY, -2, 0, -0.0F, 0, INFINITY, NAN, NAN}, {8})));
    EXPECT_THAT(whole_values(sort(x, {.descending = true}).indices),
                ElementsAre(0, 4, 2, 1, 3, 6, 7, 5));
    EXPECT_THAT(whole_values(topk(x, {.k = 3}).indices), ElementsAre(0, 4, 2));
    EXPECT_THAT(whole_values(topk(x, {.k = 3, .largest = false}).indices), ElementsAre(5, 7, 1));
  }
}

TEST(Sort, OrdersIntegersOverTheirWholeRange) {
  for (const auto& [dtype, low, high] :
       {std::tuple(i64, INT64_MIN, INT64_MAX), {i32, INT32_MIN, INT32_MAX}, {u32, 0, UINT32_MAX}}) {
    for (const std::int64_t length : {5, 1500}) {
      std::vector<std::int64_t> given(length, high);
      given[1] = high - 1;
      given[3] = low;
      const Tensor x = integers(given, {length}, dtype);
      const auto [up, indices] = sort(x);
      EXPECT_THAT(whole_values(up.slice(0, {0, 3})), ElementsAre(low, high - 1, high));
      EXPECT_THAT(whole_values(indices[-1]), ElementsAre(length - 1));
      EXPECT_THAT(whole_values(topk(x, {.k = 4, .largest = false}).indices),
                  ElementsAre(3, 1, 0, 2));
      EXPECT_THAT(whole_values(sort(x, {.descending = true}).indices[-1]), ElementsAre(3));
    }
  }
}

TEST(Sort, TakesAVocabulary) {
  const Tensor logits = normal({128'256});
  expect_order(sort(logits, {.descending = true}), logits, 0, true);
}

TEST(Sort, TakesLinesOfAnyLengthAlongAnyAxis) {
  for (const std::int64_t length : {1, 2, 17, 64, 333, 1024, 1025, 4200}) {
    const Tensor x = normal({length, length < 100 ? 37 : 5}, bf16);
    expect_order(sort(x, {.axis = 0}), x, 0, false);
    const Tensor rows = copy(x.transpose(0, 1));
    expect_order(sort(rows, {.descending = true}), rows, 1, true);
  }
}

TEST(Topk, TakesAVocabularyWithManyTies) {
  const Tensor logits = normal({1, 128'256}, bf16);
  expect_order(topk(logits, {.k = 50}), logits, 1, true);
  const Tensor masked = where(gt(logits, 3.8), logits, -INFINITY);
  expect_order(topk(masked, {.k = 50}), masked, 1, true);
}

TEST(Topk, PicksEachTokensExperts) {
  for (const std::int64_t experts : {8, 64, 160, 256}) {
    const Tensor scores = normal({130, experts});
    expect_order(topk(scores, {.k = 8}), scores, 1, true);
    expect_order(topk(scores, {.k = 1, .axis = 0, .largest = false}), scores, 0, false);
  }
}

TEST(Topk, TakesAnyKOfValuesThatAreAlreadyInOrder) {
  const Tensor x = counting({2, 5000});
  for (const std::int64_t k : {1, 65, 600, 1025, 4999}) {
    expect_order(topk(x, {.k = k}), x, 1, true);
  }
}

TEST(Topk, WritesItsValuesIntoAnyViewItsOperandIncluded) {
  const Tensor x = tensor({3, 9, 1, 7}, {4});
  const auto [top, indices] = topk(x, {.k = 2, .out = x.slice(0, {.step = 2})});
  EXPECT_THAT(values(x), ElementsAre(9, 9, 7, 7));
  EXPECT_THAT(whole_values(indices), ElementsAre(1, 3));
  const Tensor on_host = full({2}, NAN, f32, runtime().cpu());
  EXPECT_EQ(topk(x, {.k = 2, .largest = false, .out = on_host}).indices.device(), device());
  EXPECT_THAT(values(on_host), ElementsAre(7, 7));
}

TEST(Topk, GivesEmptyResultsAndRefusesABadK) {
  const auto [none, indices] = topk(counting({2, 3}), {.k = 0});
  EXPECT_EQ(to_string(none), "f32[2,0]");
  EXPECT_EQ(to_string(indices), "i64[2,0]");
  EXPECT_THAT(whole_values(indices), testing::IsEmpty());
  EXPECT_THAT(whole_values(topk(full({}, 5), {.k = 1}).indices), ElementsAre(0));
  EXPECT_ERROR(topk(counting({2, 3}), {.k = 4}), shape, "x is f32[2,3] but k is 4", "[0, 3]");
  EXPECT_ERROR(topk(counting({2, 3}), {.k = -1}), shape, "k is -1");
  EXPECT_ERROR(topk(counting({2, 3}), {}), argument, "k is missing");
  EXPECT_ERROR(sort(counting({2, 3}), {.axis = 2}), shape, "axis is 2");
}

TEST(Topk, ReplaysWithItsIndicesHeldOrTemporary) {
  const Tensor x = tensor({3, 9, 1, 7}, {4});
  const Tensor table = counting({4, 1}) * 10;
  Tensor rows;
  Tensor order;
  Tensor none;
  const Graph graph = capture([&] {
    rows = embedding(table, topk(x + 1, {.k = 2}).indices);
    order = sort(x).indices;
    none = topk(x, {.k = 0}).indices;
  });
  graph.replay();
  EXPECT_THAT(values(rows), ElementsAre(10, 30));
  neg(x, {.out = x});
  graph.replay();
  EXPECT_THAT(values(rows), ElementsAre(20, 0));
  EXPECT_THAT(whole_values(order), ElementsAre(1, 3, 0, 2));
  EXPECT_THAT(whole_values(none), testing::IsEmpty());
}

}  // namespace
}  // namespace tensoryard::test
