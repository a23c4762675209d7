// An op on a view equals the op on a contiguous copy.
#include <tensoryard/exchange.hpp>

#include "support/support.hpp"

namespace tensoryard::test {
namespace {

TEST(Views, MatmulReadsStridesAndAnOffset) {
  const Tensor a = counting({12}).as_strided({2, 2}, {6, 1}, 1);
  EXPECT_THAT(values(matmul(a, tensor({1, 2, 3, 4}, {2, 2}))), ElementsAre(7, 10, 31, 46));
}

TEST(Views, LinearTakesASliceOfEachBatch) {
  const Tensor whole = tensor({1, 2, 3, 4, 5, 6}, {2, 3, 1}).broadcast_to({2, 3, 32}).contiguous();
  const Tensor y = linear(whole.slice(1, {.start = 1}), ones({1, 32}, q8_0));
  EXPECT_EQ(y.shape(), Shape({2, 2, 1}));
  EXPECT_THAT(values(y), ElementsAre(64, 96, 160, 192));
}

TEST(Views, ATransposedQuantizedTensorDequantizes) {
  std::array<formats::Q80, 2> blocks{{{Float16(1.0F), {}}, {Float16(0.5F), {}}}};
  Floats expected;
  for (int code = 0; code < 32; ++code) {
    blocks[0].codes[code] = blocks[1].codes[code] = code;
    expected.insert(expected.end(), {static_cast<float>(code), static_cast<float>(code) / 2});
  }
  const Tensor table = from_bytes(std::as_bytes(std::span(blocks)), {2, 32}, q8_0, device());
  EXPECT_EQ(values(dequantize(table.transpose(0, 1))), expected);
}

TEST(Views, ModulateBroadcastsOverAMiddleAxis) {
  const Tensor x = full({1, 2, 2, 2}, 1);
  const Floats expected{11, 22, 11, 22, 33, 44, 33, 44};
  EXPECT_EQ(values(modulate(x, counting({1, 2, 1, 2}), tensor({10, 20, 30, 40}, {1, 2, 1, 2}))),
            expected);
  const Tensor table = tensor({0, 1, 10, 20, 2, 3, 30, 40}, {1, 2, 2, 2});
  EXPECT_EQ(values(modulate(x, table.slice(2, {0, 1}), table.slice(2, {1, 2}))), expected);
}

TEST(Views, APointwiseResultKeepsTheOrderOfAxesThatItsOperandsShare) {
  const Tensor x = counting({2, 3, 4}).permute({2, 0, 1});
  const Tensor plain = x.contiguous();
  const Tensor sum = x + counting({3});
  EXPECT_EQ(sum.strides(), x.strides());
  EXPECT_EQ(values(sum), values(plain + counting({3})));
  EXPECT_EQ(cast(x, {.dtype = f16}).strides(), x.strides());
  EXPECT_EQ((x + plain).strides(), plain.strides());
  EXPECT_EQ(copy(x).strides(), plain.strides());
  EXPECT_EQ(values(neg(x, {.out = x})), values(neg(plain)));
}

TEST(Views, EveryFloatOpReadsAQuantizedOperandAsItsValues) {
  const Tensor packed = normal({4, 32}, q8_0);
  const Tensor plain = dequantize(packed);
  const std::vector<std::function<Tensor(const Tensor&)>> calls{
      [](const Tensor& x) { return x + x; },
      [](const Tensor& x) { return silu(x); },
      [](const Tensor& x) { return sum(x, {.axis = 1}); },
      [](const Tensor& x) { return x.slice(0, {1, 4, 2}).slice(1, {3, 20, 5}); },
      [](const Tensor& x) { return index_select(x, integers({3, 0, 3}, {3})); },
      [](const Tensor& x) { return index_select(x, integers({31, 0}, {2}), {.axis = 1}); },
      [](const Tensor& x) { return concat({x, x.flip(1)}, {.axis = 1}); },
      [](const Tensor& x) { return x.transpose(0, 1).reshape({-1}); },
      [](const Tensor& x) { return copy(x.reshape({128}).slice(0, {20, 100, 3})); },
      [](const Tensor& x) { return softmax(x, {.axis = 0}); }};
  for (const auto& call : calls) {
    EXPECT_EQ(values(call(packed)), values(call(plain)));
  }
  EXPECT_EQ(add(packed, full({32}, 1, bf16)).dtype(), bf16);
}

TEST(Views, ADlpackImportMayHaveANegativeStride) {
  TyExchange given{};
  try {
    given = export_tensor(counting({6}), false);
  } catch (const Error& error) {  // then the host's memory, as an operand on the device
    EXPECT_THAT(error.what(), HasSubstr("cannot be shared"));
    given = export_tensor(counting({6}, runtime().cpu()), false);
  }
  std::int64_t extent = 3;
  std::int64_t stride = -1;
  given.shape = &extent;
  given.strides = &stride;
  given.byte_offset = 16;
  EXPECT_THAT(values(import_tensor(runtime(), given) * full({3}, 1)), ElementsAre(4, 3, 2));
}

TEST(Views, OutMayBeAShiftedViewOfAnOperand) {
  const Tensor x = counting({2000});
  add(x.slice(0, {.stop = -1}), 1, {.out = x.slice(0, {.start = 1})});
  EXPECT_EQ(values(x), values(counting({2000})));
  copy(x.flip(0), {.out = x});
  EXPECT_EQ(values(x), values(counting({2000}).flip(0)));
}

TEST(Views, OutMayBeAnOperandOfAProduct) {
  const Tensor x = tensor({1, 2, 3, 4}, {2, 2});
  matmul(x, x, {.out = x});
  EXPECT_THAT(values(x), ElementsAre(7, 10, 15, 22));
}

TEST(Views, CopyBroadcastsAndConvertsIntoOut) {
  const Tensor out = full({2, 3}, NAN, bf16);
  copy(integers({1, 2}, {2}), {.out = out.transpose(0, 1)});
  EXPECT_THAT(values(out), ElementsAre(1, 1, 1, 2, 2, 2));
}

TEST(Views, PackedWeightsReadBackExactlyAndWorkInEveryOp) {
  std::vector<Dtype> dtypes = block_formats();
  dtypes.insert(dtypes.end(), {bf16, f32});
  for (const Dtype dtype : dtypes) {
    SCOPED_TRACE(name(dtype));
    const Tensor plain = normal({70, is_quantized(dtype) ? 512 : 75}, dtype);
    const Tensor packed = pack(plain);
    const Tensor ids = integers({69, 0, 33}, {3});
    EXPECT_EQ(values(packed), values(plain));
    EXPECT_EQ(values(packed.to(runtime().cpu())), values(plain));
    EXPECT_EQ(values(embedding(packed, ids)), values(embedding(plain, ids)));
    EXPECT_EQ(values(relu(packed.transpose(0, 1))), values(relu(plain.transpose(0, 1))));
    for (const Slice rows : {Slice{32, 70}, Slice{5, 9}}) {
      const Tensor x = normal({3, plain.extent(1)});
      EXPECT_LT(relative_error(linear(x, packed.slice(0, rows)), linear(x, plain.slice(0, rows))),
                8e-3);
    }
  }
}

}  // namespace
}  // namespace tensoryard::test
