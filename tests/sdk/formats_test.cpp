// Narrow floats and block formats.
#include <tensoryard/formats/quantize.hpp>

#include "support/support.hpp"

namespace tensoryard::test {
namespace {

/// Each finite value comes back, and each midpoint goes to the even neighbour.
template <class T>
void expect_rounding_to_even(int finite_patterns) {
  const auto value = [](int bits) {
    return static_cast<float>(sdk::bits_as<T>(static_cast<decltype(T::bits)>(bits)));
  };
  for (int bits = 0; bits + 1 < finite_patterns; ++bits) {
    const float midpoint = value(bits) + ((value(bits + 1) - value(bits)) / 2);
    ASSERT_EQ(T(value(bits)).bits, bits);
    ASSERT_EQ(T(midpoint).bits, bits + (bits % 2));
    ASSERT_EQ(T(std::nextafter(midpoint, 0.0F)).bits, bits);
    ASSERT_EQ(static_cast<float>(T(-value(bits))), -value(bits));
  }
}

TEST(NarrowFloats, RoundToNearestEven) {
  expect_rounding_to_even<Float16>(0x7c00);
  expect_rounding_to_even<Bfloat16>(0x7f80);
  expect_rounding_to_even<Float8E5M2>(0x7c);
  expect_rounding_to_even<Float8E4M3>(0x7f);
  EXPECT_EQ(static_cast<float>(Float16(65519)), 65504);
  EXPECT_EQ(static_cast<float>(Float16(65520)), INFINITY);
  EXPECT_EQ(static_cast<float>(Float16(0x1p-24F)), 0x1p-24F);
  EXPECT_EQ(static_cast<float>(Float8E4M3(INFINITY)), 448);
}

TEST(Formats, AssembleUndoesUnpackForEveryBit) {
  formats::All::each([]<class Block>() {
    Block source{};
    std::ranges::generate(std::as_writable_bytes(std::span(&source, 1)), [state = 1U]() mutable {
      return static_cast<std::byte>((state *= 69069) >> 24);
    });
    Block rebuilt{};
    rebuilt.unit = source.unit;
    if constexpr (Block::format.offset_bits != 0) {
      rebuilt.offset_unit = source.offset_unit;
    }
    for (int group = 0; group < Block::format.groups(); ++group) {
      formats::assemble(rebuilt, group, formats::unpack(source, group));
    }
    EXPECT_EQ(std::memcmp(&source, &rebuilt, sizeof source), 0) << Block::format.name;
  });
}

TEST(Quantize, IsNoWorseThanGgmlOnNormalDataOfAnySize) {
  // ggml 1.0's relative L2 errors on normal data.
  const std::map<Dtype, double> ggml{{q4_0, 0.0862}, {q8_0, 0.0054}, {q2_k, 0.297},
                                     {q4_k, 0.0714}, {q6_k, 0.0178}, {iq4_xs, 0.0768}};
  for (const auto& [format, error] : ggml) {
    for (const double size : {0.02, 1.0, 3000.0}) {
      const Tensor x = normal({64, 2048}) * size;
      EXPECT_LT(relative_error(quantize(x, {.dtype = format}), x), error)
          << name(format) << " at " << size;
    }
  }
}

TEST(Quantize, HoldsConstantZeroAndTinyRows) {
  for (const Dtype format : block_formats()) {
    for (const double value : {-3.0, 5.0}) {
      EXPECT_LT(relative_error(quantize(full({256}, value), {.dtype = format}), full({256}, value)),
                2e-3)
          << name(format);
    }
    for (const double value : {0.0, 1e-30, 1e-42}) {
      EXPECT_THAT(values(quantize(full({256}, value), {.dtype = format})),
                  Each(testing::FloatNear(0, 1e-20F)))
          << name(format);
    }
    EXPECT_ERROR(quantize(full({256}, 9e9), {.dtype = format}), data, "row 0", "too large");
    EXPECT_ERROR(quantize(full({256}, NAN), {.dtype = format}), data, "NaN");
  }
}

TEST(Quantize, ImportanceMovesTheErrorAwayFromWhatMatters) {
  const Tensor x = normal({32, 512});
  const Tensor importance = full({512}, 1);
  fill(100, {.out = importance.slice(0, {.step = 8})});
  const auto error_where_it_matters = [&](const Tensor& weights) {
    return relative_error(quantize(x, {.dtype = q4_k, .importance = weights}).slice(1, {.step = 8}),
                          x.slice(1, {.step = 8}));
  };
  EXPECT_LT(error_where_it_matters(importance), 0.8 * error_where_it_matters({}));
  EXPECT_ERROR(error_where_it_matters(-importance), data, "importance");
}

}  // namespace
}  // namespace tensoryard::test
