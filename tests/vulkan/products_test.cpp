// Products and lookups, at sizes and on views that the shared suite does not reach.
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

const Device& host() {
  static const Device cpu = runtime().cpu();
  return cpu;
}

/// Small whole numbers, whose products and sums are exact in every shader.
Tensor whole_numbers(const Shape& shape, Dtype dtype) {
  return cast(round(normal(shape, f32, host()) * 2), {.dtype = dtype});
}

Tensor whole_blocks(std::int64_t rows, std::int64_t depth) {
  const Tensor codes = cast(whole_numbers({rows, depth}, f32), {.dtype = i8});
  return from_codes(codes, full({}, 1, f32, host()));
}

void expect_exact(const Tensor& x, const Tensor& w, const Tensor& w_on_device) {
  SCOPED_TRACE(to_string(x) + " by " + to_string(w));
  const Tensor bias = whole_numbers({w.extent(0)}, x.dtype());
  EXPECT_TRUE(explain("linear", {x.to(device()), w_on_device}).is_native());
  EXPECT_EQ(values(linear(x.to(device()), w_on_device, {.bias = bias, .dtype = f32})),
            values(linear(x, w, {.bias = bias, .dtype = f64})));
}

TEST(Products, AreRightOnBothSidesOfEachTileSize) {
  const Tensor w = whole_blocks(133, 288);
  const Tensor packed = pack(w.to(device()));
  ASSERT_TRUE(packed.is_packed());
  for (const std::int64_t rows : {1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 129}) {
    expect_exact(whole_numbers({rows, 288}, bf16), w, packed);
  }
}

TEST(Products, AreRightWithEnoughTilesToFillAGpu) {
  const Tensor w = whole_blocks(4100, 96);
  expect_exact(whole_numbers({520, 96}, f32), w, pack(w.to(device())));
}

// A GPU unrolls its loops only for weights this large.
TEST(Products, AreRightOnLargePackedWeightsWithTwoLevelsOfScales) {
  const Tensor x = normal({3, 4096}, f32, host());
  const Tensor w = normal({260, 4096}, q4_k, host());
  const Tensor packed = pack(w.to(device()));
  for (const Tensor& rows : {x.slice(0, {0, 1}), x}) {
    EXPECT_LT(relative_error(linear(rows, packed), linear(rows, w, {.dtype = f64})), 1e-5);
  }
}

// Lavapipe would end one launch's loops early, and give a wrong sum with no error.
TEST(Products, TakeADepthOfManyLaunches) {
  constexpr std::int64_t depth = (1 << 17) + 32;
  const Tensor blocks = whole_blocks(3, depth);
  const Tensor dense = whole_numbers({depth - 1, 3}, f32).transpose(0, 1);
  const Tensor ragged = dense.transpose(0, 1).to(device()).transpose(0, 1);
  for (const std::int64_t rows : {1, 19}) {
    expect_exact(whole_numbers({rows, depth}, f32), blocks, pack(blocks.to(device())));
    expect_exact(whole_numbers({rows, depth - 1}, f32), dense, ragged);
  }
}

TEST(Products, KeepEveryBitOfF16Operands) {
  constexpr float value = 1 + 0x1p-10F;  // bf16 would round it to 1
  const Tensor y = linear(full({40, 64}, value, f16), full({20, 64}, value, f16), {.dtype = f32});
  EXPECT_THAT(values(y), Each(testing::FloatNear(64 * value * value, 1e-4F)));
}

TEST(Products, KeepLargeAndSmallActivationsInOneRow) {
  Floats x(std::size_t{40} * 64, 0x1p40F);
  for (std::size_t row = 0; row < 40; ++row) {
    std::fill_n(&x[row * 64], 32, 0x1p-40F);
  }
  const Tensor w = tensor({1, 0, 0, 1}, {2, 2, 1}, f32, host()).broadcast_to({2, 2, 32});
  const Tensor y =
      linear(tensor(x, {40, 64}), cast(w.reshape({2, 64}), {.dtype = bf16}).to(device()));
  EXPECT_THAT(values(y.slice(1, {0, 1})), Each(0x1p-35F));
  EXPECT_THAT(values(y.slice(1, {1, 2})), Each(0x1p45F));
}

TEST(Products, ReadNothingPastTheEndOfARow) {
  for (const std::int64_t depth : {37, 40, 288}) {
    const Tensor x = full({20, 512}, NAN, bf16).slice(1, {0, depth});
    const Tensor w = full({5, 512}, NAN, bf16).slice(1, {0, depth});
    fill(1, {.out = x});
    fill(2, {.out = w});
    for (const std::int64_t rows : {1, 20}) {
      EXPECT_THAT(values(linear(x.slice(0, {0, rows}), w)), Each(2 * depth));
    }
  }
}

TEST(Products, MatmulReadsTransposedBlocksInPlace) {
  const Tensor a = whole_numbers({2, 3, 64}, f32);
  const Tensor w = whole_blocks(10, 64).reshape({2, 5, 64});
  for (const Tensor& weights : {w.to(device()), pack(w.to(device()))}) {
    const Tensor b = weights.transpose(1, 2);
    EXPECT_TRUE(explain("matmul", {a.to(device()), b}).is_native());
    EXPECT_EQ(values(matmul(a, b)), values(matmul(a, w.transpose(1, 2))));
  }
}

TEST(Products, ExpertsAreRightFromOneRowEachToSeveralTiles) {
  const Tensor w = whole_blocks(3 * 70, 96).reshape({3, 70, 96});
  const Tensor packed = pack(w.to(device()));
  for (const std::int64_t tokens : {1, 3, 14, 200}) {
    const Tensor x = whole_numbers({tokens, 96}, f32);
    const Tensor ids =
        cast(clamp(abs(whole_numbers({tokens, 2}, f32)), {.max = 2}), {.dtype = i32});
    EXPECT_EQ(values(moe_linear(x, packed, ids)), values(moe_linear(x, w, ids, {.dtype = f64})))
        << tokens;
  }
}

TEST(Products, ExpertsWithBadIdsGiveZerosAmongManyRows) {
  std::vector<std::int64_t> ids(100, 1);
  ids[7] = 2;
  ids[60] = -5;
  const Tensor y = full({100, 1, 3}, NAN);
  EXPECT_ERROR(values(moe_linear(full({100, 32}, 1), full({2, 3, 32}, 1), integers(ids, {100, 1}),
                                 {.out = y})),
               data, "position 7 is 2");
  for (const std::int64_t slot : {6, 7, 60, 99}) {
    EXPECT_THAT(values(y[slot]), Each(ids[slot] == 1 ? 32 : 0));
  }
}

TEST(Products, ExpertsGiveTheSameBitsOnEveryRun) {
  const Tensor x = normal({300, 64});
  const Tensor w = normal({4, 9, 64});
  const Tensor ids = cast(clamp(abs(whole_numbers({300, 2}, f32)), {.max = 3}), {.dtype = i32});
  EXPECT_EQ(value_bits(moe_linear(x, w, ids)), value_bits(moe_linear(x, w, ids)));
}

class Packed : public testing::TestWithParam<Dtype> {};

// Reading a packed tensor unpacks it on the device, and decodes those blocks on the host.
TEST_P(Packed, AnyBytesReadBackToTheSameBits) {
  const Tensor blocks = any_bytes({3, 768}, GetParam(), host());
  EXPECT_EQ(value_bits(pack(blocks.to(device()))), value_bits(blocks));
}

INSTANTIATE_TEST_SUITE_P(EveryFormat, Packed, testing::ValuesIn(block_formats()),
                         [](const auto& each) { return std::string(name(each.param)); });

// 282 MiB, over twice lavapipe's largest range for a storage buffer. Row r is row r % 251 of a
// small table, and only the last is not.
TEST(Products, TakeATableOfRealSize) {
  constexpr std::int64_t rows = 128256;
  constexpr std::int64_t width = 4096;
  constexpr std::int64_t period = 251;
  const Tensor some = normal({period + 1, width}, q4_0, host());
  std::vector<std::int64_t> sources(rows, period);
  for (std::int64_t row = 0; row < rows - 1; ++row) {
    sources[row] = row % period;
  }
  const Tensor source_ids = integers(sources, {rows}, i64, host());
  const Tensor bytes = embedding(some.bytes(), source_ids);
  const Tensor table = from_bytes(
      {static_cast<const std::byte*>(bytes.data()), static_cast<std::size_t>(bytes.count())},
      {rows, width}, q4_0, device());
  const Tensor ids = integers({rows - 1, 0, 70000}, {3}, i32, host());
  const Tensor rows_wanted =
      embedding(some, integers({period, 0, 70000 % period}, {3}, i32, host()));
  const Tensor x = normal({1, width}, f32, host());
  const Tensor logits =
      embedding(linear(x, some, {.dtype = f64}).reshape({period + 1, 1}), source_ids);
  for (const Tensor& w : {table, pack(table)}) {
    EXPECT_EQ(values(embedding(w, ids)), values(rows_wanted));
    EXPECT_LT(relative_error(linear(x, w), logits.reshape({1, rows})), 1e-5);
  }
}

}  // namespace
}  // namespace tensoryard::test
