// The shaders' own functions and conversions over the whole range of floats, against the reference.
#include <bit>
#include <random>

#include "check/checker.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

constexpr float least_normal = std::numeric_limits<float>::min();

const Device& reference() {
  static const Device cpu = check::reference_runtime(runtime()).cpu();
  return cpu;
}

/// Normal floats of every exponent, more of them near 1, and the special values.
Floats samples(unsigned seed) {
  std::mt19937 generator(seed);
  Floats all{0,         -0.0F, 1,       -1,           2,     -3, 0.5, INFINITY,
             -INFINITY, NAN,   3.4e38F, least_normal, 88.7F, 89};
  while (all.size() < 20'000) {
    const auto any = std::bit_cast<float>(static_cast<std::uint32_t>(generator()));
    int exponent = 0;
    const float near_one =
        std::ldexp(std::frexp(any, &exponent), static_cast<int>(generator() % 14) - 6);
    if (std::isnormal(any)) {
      all.insert(all.end(), {any, near_one});
    }
  }
  return all;
}

/// Vulkan may flush a subnormal result.
void expect_close(const char* op, const std::vector<Floats>& operands, double floor) {
  const auto run_on = [&](const Device& on) {
    std::vector<Value> given;
    given.reserve(operands.size());
    for (const Floats& operand : operands) {
      given.emplace_back(from_host(operand, {std::ssize(operand)}, on));
    }
    return values(call(op, given)[0]);
  };
  const Floats got = run_on(device());
  const Floats wanted = run_on(reference());
  for (std::size_t at = 0; at < got.size(); ++at) {
    const bool is_same = got[at] == wanted[at] || (std::isnan(got[at]) && std::isnan(wanted[at]));
    ASSERT_TRUE(is_same || (std::isfinite(wanted[at]) && std::abs(got[at] - wanted[at]) <=
                                                             (1e-5 * std::abs(wanted[at])) + floor))
        << op << "(" << operands[0][at] << ", " << operands.back()[at] << ") is " << got[at]
        << ", not " << wanted[at];
  }
}

TEST(Numbers, BlocksKeepUnitsThatAreSubnormalInF16) {
  const Tensor small = cli::random_tensor({4, 256}, f32, reference(), 1) * 1e-3;
  EXPECT_EQ(check::first_difference(quantize(small.to(device()), {.dtype = q8_0}),
                                    quantize(small, {.dtype = q8_0})),
            "");
  for (const Dtype format : {q8_0, q4_k, q6_k}) {
    const Tensor blocks = quantize(small, {.dtype = format});
    EXPECT_EQ(values(dequantize(blocks.to(device()))), values(dequantize(blocks))) << name(format);
  }
}

TEST(Numbers, FunctionsAreRightForAllFloats) {
  for (const char* op : {"recip", "sqrt", "rsqrt", "exp", "log", "sin", "cos", "tanh", "erf",
                         "sigmoid", "floor", "ceil", "round", "sign", "relu"}) {
    expect_close(op, {samples(1)}, 2 * least_normal);
  }
  for (const char* op : {"silu", "gelu", "gelu_tanh"}) {
    expect_close(op, {samples(1)}, 1e-9);
  }
}

TEST(Numbers, PairsAreRightForAllFloats) {
  Floats left = samples(2);
  Floats right = samples(3);
  std::ranges::shuffle(right.begin() + 14, right.end(), std::mt19937(4));
  for (int pair = 0; pair < 14 * 14; ++pair) {  // of the special values
    left.push_back(left[pair / 14]);
    right.push_back(right[pair % 14]);
  }
  for (const char* op : {"pow", "div", "maximum", "minimum", "ne", "le", "gt"}) {
    expect_close(op, {left, right}, 2 * least_normal);
  }
}

TEST(Numbers, CastsRoundAsTheReferenceDoes) {
  Floats all = samples(5);
  for (std::uint32_t bits = 0x33000000; bits < 0x48000000; bits += 0x1000) {  // every tie
    all.push_back(std::bit_cast<float>(bits));
  }
  const Tensor host = from_host(all, {std::ssize(all)}, reference());
  for (const Dtype dtype : {boolean, u8, i16, u32, i64, f8_e4m3, f8_e5m2, f16, bf16, f64}) {
    const auto there_and_back = [&](const Tensor& x) {
      return value_bits(cast(cast(x, {.dtype = dtype}), {.dtype = f32}));
    };
    EXPECT_TRUE(there_and_back(from_host(all, host.shape(), device())) == there_and_back(host))
        << name(dtype);
  }
}

TEST(Numbers, ModulationKeepsItsRoundingsAndItsNans) {
  const auto modulated_on = [](const Device& on) {
    const auto operand = [&](unsigned seed, int first) {
      Floats all = samples(seed);
      std::ranges::rotate(all, all.begin() + first);
      // So that nothing on the way is subnormal.
      std::ranges::replace_if(all, [](float x) { return std::abs(x) < 1e-15F; }, 0);
      return tensor(all, {std::ssize(all)}, bf16, runtime().cpu()).to(on);
    };
    return value_bits(modulate(operand(6, 7), operand(7, 3), operand(8, 8)));
  };
  EXPECT_TRUE(modulated_on(device()) == modulated_on(runtime().cpu()));
}

TEST(Numbers, Q80HasTheSameBytesAtEveryScale) {
  const Tensor scales = exp(counting({4096, 1}, runtime().cpu()) * -0.02) * 1e6;
  const Tensor x = normal({4096, 32}, f32, runtime().cpu()) * scales;
  const auto bytes = [](const Tensor& x) {
    return whole_values(quantize(x, {.dtype = q8_0}).bytes());
  };
  EXPECT_TRUE(bytes(x.to(device())) == bytes(x));
}

}  // namespace
}  // namespace tensoryard::test
