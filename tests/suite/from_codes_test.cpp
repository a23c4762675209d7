// Weights that were quantized elsewhere.
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

/// Every whole number from `least` to `most`, over and over, in a scrambled order.
Tensor cycling(const Shape& shape, int least, int most, Dtype dtype) {
  std::vector<std::int64_t> numbers(empty(shape, u8, runtime().cpu()).count());
  std::ranges::generate(numbers,
                        [&, at = 0]() mutable { return least + (at++ * 37 % (most - least + 1)); });
  return integers(numbers, shape, dtype);
}

/// (codes - zero_points) * scales by the plain ops, with [rows, groups] scales and zero points.
Tensor by_formula(const Tensor& codes, const Tensor& scales, const Tensor& zero_points) {
  const auto repeated = [&](const Tensor& each_group) {
    const std::int64_t groups = each_group.extent(1);
    return cast(each_group, {.dtype = f32})
        .reshape({each_group.extent(0), groups, 1})
        .broadcast_to({codes.extent(0), groups, codes.extent(1) / groups})
        .reshape(codes.shape());
  };
  return (cast(codes, {.dtype = f32}) - repeated(zero_points)) * repeated(scales);
}

TEST(FromCodes, KeepsSymmetricCodesOfEachWidthWithAScaleForAllForEachRowOrForEachGroup) {
  for (const auto& [bits, format] : {std::pair{8, q8_z}, {4, q4_z}, {2, q2_z}}) {
    const Tensor codes = cycling({5, 128}, -(1 << (bits - 1)), (1 << (bits - 1)) - 1, i8);
    for (const auto& [given, meant] : std::vector<std::pair<Shape, Shape>>{{{}, {1, 1}},
                                                                           {{1}, {1, 1}},
                                                                           {{5}, {5, 1}},
                                                                           {{5, 1}, {5, 1}},
                                                                           {{1, 2}, {1, 2}},
                                                                           {{5, 4}, {5, 4}},
                                                                           {{5, 8}, {5, 8}}}) {
      SCOPED_TRACE(std::to_string(bits) + " bits, " + to_string(given));
      const Tensor scales = normal(given);
      const Tensor w = from_codes(codes, scales, {.bits = bits});
      EXPECT_EQ(w.dtype(), meant[1] == 8 ? q8_z16 : format);
      EXPECT_EQ(value_bits(w),
                value_bits(by_formula(codes, scales.reshape(meant), full({1, 1}, 0))));
    }
  }
}

TEST(FromCodes, KeepsZeroPointsAndRunsOnTheQuantizedKernels) {
  for (const auto& [bits, dtype] : {std::pair{4, u8}, {4, i32}, {8, u8}}) {
    const Tensor codes = cycling({256, 40}, 0, (1 << bits) - 1, dtype).transpose(0, 1);
    const Tensor scales = normal({40, 2}, f16);
    const Tensor zero_points = cycling({40, 2}, 0, (1 << bits) - 1, dtype);
    const Tensor w = from_codes(codes, scales, {.zero_points = zero_points, .bits = bits});
    const Tensor wanted = by_formula(codes, scales, zero_points);
    EXPECT_EQ(value_bits(w), value_bits(wanted));
    EXPECT_EQ(value_bits(pack(w)), value_bits(wanted));
    const Tensor x = normal({3, 256});
    EXPECT_LT(relative_error(linear(x, pack(w)), linear(x, wanted)), 4e-3);
    const auto expands = [&](const Tensor& weights) {
      return explain("linear", {x, pack(weights)}).takes(Step::dequantize);
    };
    EXPECT_EQ(expands(w), expands(normal({40, 256}, q4_0)));
  }
}

TEST(FromCodes, RefusesCodesThatDoNotFitAndGroupsThatNoBlockHas) {
  const Tensor codes = cycling({2, 96}, -8, 7, i8);
  const Tensor one = full({}, 1);
  EXPECT_ERROR(values(from_codes(codes, one, {.bits = 2})), data, "row 0", "2 bits", "[-2, 1]");
  EXPECT_ERROR(values(from_codes(codes, one, {.zero_points = integers({0, -9}, {2}), .bits = 4})),
               data, "row 1", "zero point");
  EXPECT_ERROR(from_codes(codes, one, {.bits = 3}), argument, "2, 4 or 8");
  EXPECT_ERROR(from_codes(codes.slice(1, {0, 48}), one), shape, "multiple of 32");
  EXPECT_ERROR(from_codes(codes, full({2, 12}, 1)), shape, "groups of 8", "multiple of 16");
  EXPECT_ERROR(from_codes(codes, full({2, 5}, 1)), shape, "scales is f32[2,5]", "equal groups");
  EXPECT_ERROR(from_codes(codes, full({3}, 1)), shape, "scales");
  EXPECT_ERROR(from_codes(full({2, 32}, 1), one), dtype, "codes is f32[2,32]", "integer");
}

TEST(FromCodes, TakesNoRowsAndEmptyRows) {
  EXPECT_EQ(to_string(from_codes(full({0, 64}, 0, i8), full({0}, 1))), "q8_z[0,64]");
  EXPECT_EQ(to_string(from_codes(full({2, 0}, 0, i8), full({2, 0}, 1))), "q8_z[2,0]");
}

}  // namespace
}  // namespace tensoryard::test
