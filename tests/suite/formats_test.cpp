// Every block format, through the kernels that read blocks themselves.
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

class Format : public testing::TestWithParam<Dtype> {};

TEST_P(Format, AnyBytesDecodeToTheBitsThatTheSdkGives) {
  const Tensor blocks = any_bytes({33, 512}, GetParam(), runtime().cpu());
  Floats wanted;
  formats::visit_format(GetParam(), [&]<class Block>() {
    for (const Block& block : std::span(static_cast<const Block*>(blocks.data()),
                                        blocks.count() / Block::format.length)) {
      for (int group = 0; group < Block::format.groups(); ++group) {
        std::ranges::copy(formats::decode(block, group), std::back_inserter(wanted));
      }
    }
  });
  const auto bits = value_bits(from_host(wanted, blocks.shape(), runtime().cpu()));
  EXPECT_EQ(value_bits(dequantize(blocks.to(device()))), bits);
  EXPECT_EQ(value_bits(dequantize(pack(blocks.to(device())))), bits);
}

TEST_P(Format, LinearMeetsItsErrorBoundsPackedOrNot) {
  // An odd number of blocks, so that rows start at every alignment, and more than 1024 values.
  const int length = info(GetParam()).block_length;
  const std::int64_t depth = 1024 + length;
  const Tensor weights = normal({49, depth}, GetParam(), runtime().cpu());
  const Tensor x = normal({23, depth}, f32, runtime().cpu());
  const Tensor exact = linear(x, weights, {.dtype = f64});
  for (const Tensor& w : {weights.to(device()), pack(weights.to(device()))}) {
    for (const std::int64_t rows : {1, 7, 23}) {
      SCOPED_TRACE(to_string(w) + (w.is_packed() ? ", packed, by " : " by ") +
                   std::to_string(rows));
      const Tensor some = x.slice(0, {0, rows}).to(device());
      const Tensor wanted = exact.slice(0, {0, rows});
      EXPECT_LT(relative_error(linear(some, w), wanted), 4e-3);
      EXPECT_LT(relative_error(linear(some, w, {.precision = Precision::fast}), wanted), 1e-2);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Every, Format, testing::ValuesIn(block_formats()),
                         [](const auto& each) { return std::string(name(each.param)); });

}  // namespace
}  // namespace tensoryard::test
