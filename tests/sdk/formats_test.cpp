// Narrow floats and block formats.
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

TEST(Formats, AnyBytesDecodeToTheBitsThatGgmlGives) {
  // Digests of what ggml 1.0 decodes from the same bytes.
  const std::map<Dtype, std::uint32_t> ggml{
      {q4_0, 0x508eb697},    {q4_1, 0x14186794},   {q5_0, 0xd6c932f6},    {q5_1, 0xf1dbf31a},
      {q8_0, 0xfed73576},    {q8_1, 0x844b2884},   {q2_k, 0x52320f21},    {q3_k, 0x0418a276},
      {q4_k, 0x14974815},    {q5_k, 0x5adc0d73},   {q6_k, 0x97aea0fc},    {q8_k, 0x29f260dc},
      {iq2_xxs, 0xa422c2de}, {iq2_xs, 0x668d399c}, {iq3_xxs, 0xadd29fbe}, {iq1_s, 0xd7bc8f4e},
      {iq4_nl, 0x17174f5b},  {iq3_s, 0x54604731},  {iq2_s, 0x357b4aae},   {iq4_xs, 0xa16737fb},
      {iq1_m, 0xbb3f40f6},   {tq1_0, 0x5e8971fb},  {tq2_0, 0xc9b31952},   {mxfp4, 0x4c6ee36d},
      {nvfp4, 0xe08b3e86},   {q1_0, 0xb5f29ef6},   {q2_0, 0x4d878e89}};
  ASSERT_EQ(std::ssize(ggml), std::ranges::count_if(all_dtypes(), formats::is_gguf));
  for (const auto& [format, wanted] : ggml) {
    std::uint32_t digest = 2166136261;
    for (const std::uint32_t bits : value_bits(any_bytes({16, 256}, format))) {
      digest = (std::rotl(digest, 5) ^ bits) * 16777619;
    }
    EXPECT_EQ(digest, wanted) << name(format);
  }
}

TEST(Formats, AssembleUndoesUnpackForEveryBit) {
  formats::All::each([]<class Block>() {
    if constexpr (Block::format.reassembles) {
      const auto source = sdk::load<Block>(
          any_bytes({Block::format.length}, Block::format.dtype, runtime().cpu()).data());
      Block rebuilt{};
      for (int group = 0; group < Block::format.groups(); ++group) {
        formats::assemble(rebuilt, group, formats::unpack(source, group));
      }
      EXPECT_EQ(std::memcmp(&source, &rebuilt, sizeof source), 0) << Block::format.name;
    }
  });
}

}  // namespace
}  // namespace tensoryard::test
