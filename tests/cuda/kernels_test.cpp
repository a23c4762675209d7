// Sizes on both sides of each point where a kernel changes its way.
#include "host.hpp"

namespace tensoryard::test {
namespace {

TEST(Kernels, NormsAndSoftmaxTakeRowsOfEveryLength) {
  for (const std::int64_t length : {3, 256, 264, 1032, 16384, 20001}) {
    const Tensor x = on_host({3, length});
    const Tensor weight = on_host({length});
    EXPECT_LT(relative_error(layer_norm(x.to(device()), {.weight = weight}),
                             layer_norm(exact(x), {.weight = weight})),
              1e-6)
        << length;
    EXPECT_LT(relative_error(softmax(x.to(device())), softmax(exact(x))), 1e-6) << length;
  }
}

TEST(Kernels, NormsHoldWhereSquaresLeaveTheRangeOfF32) {
  for (const std::int64_t length : {8, 2000}) {  // rows that share a warp, and rows that need two
    const Tensor x =
        on_host({3, length}) * tensor({0x1p100F, 1, 0x1p-100F}, {3, 1}, f32, runtime().cpu());
    EXPECT_LT(relative_error(rms_norm(x.to(device()), {.eps = 0}), rms_norm(exact(x), {.eps = 0})),
              1e-6);
    EXPECT_LT(
        relative_error(layer_norm(x.to(device()), {.eps = 0}), layer_norm(exact(x), {.eps = 0})),
        1e-6);
  }
}

TEST(Kernels, AlignedAndStridedPathsGiveTheSameBits) {
  for (const Dtype dtype : {bf16, f16, f32}) {
    const Tensor wide = on_host({3, 3, 2049}, dtype).to(device()).slice(2, {1});
    const Tensor dense = copy(wide);
    EXPECT_EQ(norm_modulate(wide[0], wide[1], wide[2]).to_vector<float>(),
              norm_modulate(dense[0], dense[1], dense[2]).to_vector<float>());
    EXPECT_EQ(gated_residual(wide[0], wide[1], wide[2]).to_vector<float>(),
              gated_residual(dense[0], dense[1], dense[2]).to_vector<float>());
  }
}

TEST(Kernels, ALargeSweepCoversRowsThatEndInsideATile) {
  const Tensor a = on_host({17, 9001}, bf16);
  const Tensor b = on_host({9001}, bf16);
  EXPECT_EQ(add(a.to(device()), b).to_vector<float>(), add(a, b).to_vector<float>());
}

TEST(Kernels, TransposingCopiesCoverPartTilesOfEverySize) {
  for (const Dtype dtype : {u8, bf16, f32, i64}) {
    const Tensor x = cast(abs(on_host({37, 3, 70}) * 50), {.dtype = dtype});
    EXPECT_EQ(values(copy(x.to(device()).flip(0).permute({2, 1, 0}))),
              values(x.flip(0).permute({2, 1, 0})));
  }
}

TEST(Kernels, ReductionsMergeThePartsOfSeveralBlocks) {
  const Tensor x = round(on_host({700, 37}) * 4);  // whole numbers, with many ties
  for (const std::optional<std::int64_t> axis : {std::optional<std::int64_t>(), {0}, {1}}) {
    for (const Tensor& source : {x, cast(x, {.dtype = i16})}) {
      const Tensor there = source.to(device()).transpose(0, 1);
      const Tensor here = source.transpose(0, 1);
      EXPECT_EQ(sum(there, {.axis = axis}).to_vector<float>(),
                sum(here, {.axis = axis}).to_vector<float>());
      EXPECT_EQ(argmax(there, {.axis = axis}).to_vector<std::int64_t>(),
                argmax(here, {.axis = axis}).to_vector<std::int64_t>());
    }
  }
}

TEST(Kernels, ReductionsOfOneAlignedRunAgreeWithStridedOnes) {
  for (const Dtype dtype : {bf16, f16, f32}) {
    // On an executor with one processor, a block has a whole row, and a thread eight chunks.
    const Tensor strided = on_host({6, 16400}, dtype).to(device()).slice(1, {1, 16393});
    const Tensor aligned = copy(strided);
    EXPECT_EQ(values(sum(aligned, {.axis = 1})), values(sum(strided, {.axis = 1})));
    EXPECT_EQ(values(argmax(aligned, {.axis = 1})), values(argmax(strided, {.axis = 1})));
  }
}

TEST(Kernels, SigmoidKeepsSubnormalResults) {
  const Tensor x = tensor({-88.5F, -87.5F, -20, 0.3F, 17}, {5}, f32, runtime().cpu());
  const Tensor ratios = exact(sigmoid(x.to(device())).to(runtime().cpu())) / sigmoid(exact(x));
  EXPECT_LT(max(abs(ratios - 1)).item<double>(), 1e-6);
}

TEST(Kernels, EmbeddingCoversTheUnevenStripsOfAPackedTable) {
  const Tensor table = on_host({35, 53 * 32}, q5_0);
  const Tensor ids = integers({34, 0, 9, 17, 9}, {5}, i32, runtime().cpu());
  EXPECT_EQ(values(embedding(pack(table.to(device())), ids)), values(embedding(table, ids)));
}

TEST(Kernels, MatmulSplitsABatchThatIsTooLargeForOneCall) {
  const Tensor a = round(on_host({65537, 1, 2}) * 4);
  const Tensor b = round(on_host({2, 1}) * 4);
  EXPECT_EQ(matmul(a.to(device()), b).to_vector<float>(), matmul(a, b).to_vector<float>());
}

TEST(Kernels, EmbeddingZeroesBadRowsAndNamesTheFirstBadIdOnce) {
  std::vector<std::int32_t> ids(300, -5);
  std::fill_n(ids.begin(), 123, 1);
  ids[123] = 4;
  for (const Dtype dtype : {f32, q8_0}) {
    const Tensor table = on_host({4, 64}, dtype).to(device());
    const Tensor rows = embedding(table, from_host(ids, {300}, device()));
    EXPECT_ERROR(device().wait(), data, "position 123 is 4; it must be in [0, 4)");
    EXPECT_EQ(max(abs(rows.slice(0, {123}))).item<float>(), 0);
    EXPECT_EQ(rows[122].to_vector<float>(), table[1].to_vector<float>());
  }
}

}  // namespace
}  // namespace tensoryard::test
