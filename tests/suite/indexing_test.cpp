#include "support/support.hpp"

namespace tensoryard::test {
namespace {

TEST(Gather, TakesAnElementForEachIndex) {
  EXPECT_THAT(values(gather(counting({2, 3}), integers({2, 0, 1, 1}, {2, 2}), {.axis = 1})),
              ElementsAre(2, 0, 4, 4));
  EXPECT_THAT(values(index_select(counting({2, 3}), integers({2, 0}, {2}), {.axis = 1})),
              ElementsAre(2, 0, 5, 3));
}

TEST(IndexSelect, DecodesOnlyTheRowsThatItTakes) {
  const Tensor table = normal({4, 32}, q8_0);
  const Tensor index = integers({3, 0}, {2});
  EXPECT_EQ(values(index_select(table, index)), values(index_select(dequantize(table), index)));
  EXPECT_FALSE(explain("index_select", {table, index}).takes(Step::dequantize));
}

TEST(Scatter, LeavesItsOperandAloneAndLetsTheLastWin) {
  const Tensor x = full({3}, 9);
  const Tensor index = integers({2, 0, 2}, {3});
  EXPECT_THAT(values(scatter(x, index, counting({3}))), ElementsAre(1, 9, 2));
  EXPECT_THAT(values(index_add(x, index, counting({3}))), ElementsAre(10, 9, 11));
  EXPECT_THAT(values(x), Each(9));
}

TEST(IndexAdd, CountsManyRepeats) {
  const Tensor index = cast(lt(counting({40'000}), 15'000), {.dtype = u8});
  EXPECT_THAT(whole_values(index_add(full({2}, 0, i32), index, full({}, 1, i32))),
              ElementsAre(25'000, 15'000));
}

TEST(Indexing, KeepsVeryManyWritesInOrder) {
  const Device cpu = runtime().cpu();
  const auto ids = [&](const Shape& shape, Dtype dtype) {
    return cast(minimum(abs(normal(shape, f32, cpu)) * 20, 49), {.dtype = dtype});
  };
  const Tensor x = normal({3, 50, 11}, bf16, cpu);
  const Tensor src = normal({3, 1300, 11}, bf16, cpu);
  const std::vector<std::pair<const char*, Tensor>> calls{
      {"scatter", ids({3, 1300, 11}, i64)},
      {"scatter", ids({3, 1, 11}, u8).broadcast_to({3, 1300, 11})},
      {"index_add", ids({1300}, i32).flip(0)},
      {"index_add", ids({3, 1300}, u32)}};
  for (const auto& [op, index] : calls) {
    const auto on = [&, op = op, index = index](const Device& place) {
      return values(call(op, {x.to(place), index.to(place), src.to(place)}, {{"axis", 1}})[0]);
    };
    EXPECT_EQ(on(device()), on(cpu)) << op << " " << to_string(index);
  }
  const Tensor bad = ids({1300}, i32).to(device());
  fill(50, {.out = bad.slice(0, {700, 900})});
  fill(-1, {.out = bad[1000]});
  EXPECT_ERROR(values(scatter(full({50}, 0), bad, full({1300}, 1))), data, "position 700 is 50");
  EXPECT_ERROR(values(index_add(full({50}, 0), bad, full({}, 1))), data, "position 700 is 50");
}

TEST(IndexCopy, WritesEachBatchRowAtItsOwnPlaceWithNoCopyOfTheCache) {
  for (const Dtype dtype : {f16, q8_0}) {
    const Tensor cache = zeros({2, 1, 4096, 32}, dtype, device());
    const Tensor index = integers({3, 1}, {2, 1});
    const Tensor rows = concat({full({1, 1, 1, 32}, 127), full({1, 1, 1, 32}, -254)});
    const Explanation route = explain("index_copy", {cache, index, rows}, {{"axis", 2}});
    if (!route.takes(Step::fallback)) {
      EXPECT_THAT(route.actions, Each(testing::Field(&Action::subject, testing::Ne("copy"))));
    }
    index_copy(cache, index, rows, {.axis = 2});
    EXPECT_THAT(values(cache.slice(2, {0, 4}).select(3, 5)),
                ElementsAre(0, 0, 0, 127, 0, -254, 0, 0));
  }
}

TEST(IndexCopy, KeepsTheLastOfManyEqualIndices) {
  const Tensor index = concat({counting({2, 70}), counting({2, 70})}, {.axis = 1});
  const Tensor places = cast(index - counting({2, 1}) * 70, {.dtype = i32});
  for (const std::int64_t width : {256, 328}) {
    const Tensor rows = normal({2, 1, 140, width}, f16);
    const Tensor cache = zeros({2, 1, 70, width}, f32, device());
    index_copy(cache, places, rows, {.axis = 2});
    EXPECT_EQ(values(cache), values(rows.slice(2, {70, 140})));
    EXPECT_ERROR(values(index_copy(cache, places + 1, rows, {.axis = 2})), data,
                 "position 69 is 70");
  }
}

TEST(IndexCopy, MayReadFromWhatItWrites) {
  const Tensor x = counting({3, 2});
  index_copy(x, integers({1, 2, 0}, {3}), x);
  EXPECT_THAT(values(x), ElementsAre(4, 5, 0, 1, 2, 3));
}

TEST(Indexing, RefusesAnIndexOutsideTheAxisAndGoesOn) {
  const Tensor x = counting({2, 3, 4});
  const Tensor bad = integers({0, -1}, {2}, i32);
  EXPECT_ERROR(values(index_select(x, bad, {.axis = 1})), data, "position 1 is -1", "[0, 3)");
  EXPECT_ERROR(values(index_add(x, bad, full({}, 1), {.axis = 1})), data, "position 1 is -1");
  EXPECT_ERROR(values(gather(x[0][0], integers({1, 2, 4}, {3}))), data, "position 2 is 4");
  EXPECT_ERROR(index_copy(normal({2, 256}, q4_k), bad, full({}, 1)), dtype, "dst is q4_k[2,256]");
  EXPECT_THAT(values(gather(x[0][0], integers({3}, {1}))), ElementsAre(3));
}

}  // namespace
}  // namespace tensoryard::test
