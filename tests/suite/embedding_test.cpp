// Lookups and their ids.
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

TEST(Embedding, GivesRowsOfEveryFormatWithoutExpandingTheTable) {
  for (const Dtype format : block_formats()) {
    const Tensor table = normal({3, 256}, format);
    const Tensor ids = integers({2, 0, 2}, {3});
    const Tensor all = dequantize(table);
    EXPECT_EQ(values(embedding(table, ids)), values(concat({all[2], all[0], all[2]})));
    EXPECT_FALSE(explain("embedding", {table, ids}).takes(Step::dequantize));
  }
}

TEST(Embedding, TakesAnyViewOfAnyIntegersFromTheHostOrTheDevice) {
  for (const Dtype dtype : {u8, i8, i16, i32, u32, i64}) {
    for (const Device& home : {runtime().cpu(), device()}) {
      const Tensor rows =
          embedding(counting({4, 1}), integers({0, 1, 2, 3}, {2, 2}, dtype, home).transpose(0, 1),
                    {.dtype = bf16});
      EXPECT_EQ(to_string(rows), "bf16[2,2,1]");
      EXPECT_THAT(values(rows), ElementsAre(0, 2, 1, 3));
    }
  }
}

TEST(Embedding, RejectsAnIdOutsideTheTableAndGoesOn) {
  const Tensor table = tensor({1, 2, 3, 4, 5, 6}, {2, 3});
  for (const Device& home : {runtime().cpu(), device()}) {
    EXPECT_ERROR(values(embedding(table, integers({0, 2}, {2}, i64, home))), data,
                 "position 1 is 2", "[0, 2)");
    EXPECT_ERROR(values(embedding(table, integers({-1}, {1}, i32, home))), data, "is -1");
    EXPECT_ERROR(values(embedding(table, integers({1LL << 32}, {1}, i64, home))), data,
                 "is 4294967296");
    EXPECT_THAT(values(embedding(table, integers({1}, {1}, i64, home))), ElementsAre(4, 5, 6));
  }
}

TEST(Embedding, RejectsFloatIds) {
  EXPECT_ERROR(embedding(full({2, 3}, 0), full({1}, 0)), dtype, "ids is f32[1]", "integer");
}

}  // namespace
}  // namespace tensoryard::test
