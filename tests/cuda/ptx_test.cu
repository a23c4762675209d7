// Each PTX wrapper against known answers, and against its host model on seeded inputs. On a GPU
// this is what ties the executor to the hardware.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "device/ptx.cuh"
#include "executor/models.hpp"
#include "runtime/driver.hpp"

namespace tensoryard::cuda {
namespace {

namespace model = executor::model;
using Words = std::array<std::uint32_t, 4>;

enum class Wrapper : std::uint8_t {
  has_bf16,
  permute,
  byte_perm,
  twice,
  reciprocal,
  widen_f16,
  narrow_f16,
  narrow_bf16,
  fma_bf16,
  mma_bf16,
  mma_f16,
  load_once,
  copy_and_load_matrices,
  load_transposed,
  exp2,
  shared
};

struct alignas(16) Exchange {
  std::array<Words, 32> results;  // they start as the sums for `mma`
  executor::Warp inputs;
};

struct Probe {
  Wrapper wrapper;
  Exchange* exchange;
};

TY_DEVICE float real(std::uint32_t bits) { return sdk::bits_as<float>(bits); }
std::uint32_t bits(float value) { return std::bit_cast<std::uint32_t>(value); }

template <class T>
TY_DEVICE Words product(const Exchange& exchange) {
  const auto [a, b, c, d, e, f] = exchange.inputs[threadIdx.x];
  auto sums = sdk::bits_as<std::array<float, 4>>(exchange.results[threadIdx.x]);
  ptx::mma<T>(sums, {a, b, c, d}, {e, f});
  return sdk::bits_as<Words>(sums);
}

TY_DEVICE Words apply(Wrapper wrapper, const Exchange& exchange) {
  const auto [a, b, c, d, e, f] = exchange.inputs[threadIdx.x];
  switch (wrapper) {
    case Wrapper::has_bf16: return {ptx::has_bf16() ? 1U : 0U};
    case Wrapper::permute: return {ptx::permute(a, b, c)};
    case Wrapper::twice: return {ptx::twice<0>(a), ptx::twice<1>(a)};
    case Wrapper::byte_perm: return {__byte_perm(a, b, c)};
    case Wrapper::reciprocal: return {sdk::bits_as<std::uint32_t>(ptx::reciprocal(real(a)))};
    case Wrapper::widen_f16: return {sdk::bits_as<std::uint32_t>(ptx::widen_f16(a & 0xffff))};
    case Wrapper::narrow_f16: return {ptx::narrow_f16(real(a), real(b))};
    case Wrapper::narrow_bf16: return {ptx::narrow_bf16(real(a), real(b))};
    case Wrapper::fma_bf16: return {ptx::fma_bf16(a, b, c)};
    case Wrapper::load_once: {
      const std::uint32_t* const from = exchange.inputs[0].data();
      return {ptx::load_once<2>(from)[0], ptx::load_once<4>(from)[0], ptx::load_once<8>(from)[1],
              ptx::load_once<16>(from)[3]};
    }
    case Wrapper::copy_and_load_matrices: {
      Words& row = reinterpret_cast<Words*>(ptx::requested_shared())[threadIdx.x];
      ptx::start_copy(&row, &exchange.results[threadIdx.x]);
      ptx::await_copies<0>();
      __syncwarp();
      return ptx::load_matrices(&row);
    }
    case Wrapper::load_transposed: {
      Words& row = reinterpret_cast<Words*>(ptx::requested_shared())[threadIdx.x];
      row = exchange.results[threadIdx.x];
      __syncwarp();
      return ptx::load_transposed(&row);
    }
    case Wrapper::exp2: return {sdk::bits_as<std::uint32_t>(ptx::exp2(real(a)))};
    case Wrapper::mma_bf16: return product<Bfloat16>(exchange);
    case Wrapper::mma_f16: return product<Float16>(exchange);
    case Wrapper::shared: {
      auto& slots = ptx::shared<std::array<std::uint32_t, 32>>();
      slots[threadIdx.x] = a;
      __syncthreads();
      return {slots[31 - threadIdx.x]};
    }
  }
  return {};
}

__global__ void probe(const Probe job) {
  ptx::await_turn();
  job.exchange->results[threadIdx.x] = apply(job.wrapper, *job.exchange);
}

Exchange run(Wrapper wrapper, const Exchange& given) {
  const Pinned memory = pin(sizeof given);
  auto* const exchange = new (memory.get()) Exchange(given);
  cudaLaunchConfig_t config{};
  config.gridDim = 1;
  config.blockDim = 32;
  config.dynamicSmemBytes = sizeof given.results;
  check(cudaLaunchKernelEx(&config, probe, Probe{wrapper, exchange}), "launch the probe");
  check(cudaStreamSynchronize(nullptr), "run the probe");
  return *exchange;
}

std::uint32_t answer(Wrapper wrapper, const executor::Registers& inputs = {}) {
  return run(wrapper, {.inputs = {inputs}}).results[0][0];
}

/// `expected` gives a lane's first word from its registers.
void expect_model(Wrapper wrapper, auto expected, std::uint32_t kept_bits = ~0U) {
  std::mt19937 random(1);
  for (int round = 0; round < 64; ++round) {
    Exchange given{};
    for (executor::Registers& registers : given.inputs) {
      std::ranges::generate(registers, [&] { return random() & kept_bits; });
    }
    const Exchange got = run(wrapper, given);
    for (int lane = 0; lane < 32; ++lane) {
      const executor::Registers& in = given.inputs[lane];
      ASSERT_EQ(got.results[lane][0], expected(in[0], in[1], in[2])) << testing::PrintToString(in);
    }
  }
}

std::uint32_t narrow_bits(auto narrow, std::uint32_t first, std::uint32_t second) {
  return narrow(std::bit_cast<float>(first), std::bit_cast<float>(second));
}

TEST(Ptx, PermutesBytesOrTheirSigns) {
  EXPECT_EQ(answer(Wrapper::permute, {0xb3a231a0, 0xd7c6d5c4, 0xffff0f59}), 0xa0ffd500);
  expect_model(Wrapper::permute, model::permute);
}

TEST(Ptx, RepeatsEitherHalfOfAWord) {
  EXPECT_EQ(run(Wrapper::twice, {.inputs = {{{0x12345678}}}}).results[0],
            (Words{0x56785678, 0x12341234}));
}

TEST(Ptx, PermutesBytesByThreeBitsOfEachSelector) {
  EXPECT_EQ(answer(Wrapper::byte_perm, {0xb3a2b1a0, 0xd7c6d5c4, 0xffff0f59}), 0xa0d7d5b1);
  expect_model(Wrapper::byte_perm, model::byte_perm);
}

TEST(Ptx, TakesReciprocalsToOneUnitAndFlushesSubnormals) {
  EXPECT_EQ(answer(Wrapper::reciprocal, {bits(0x1p126F)}), bits(0x1p-126F));
  EXPECT_EQ(answer(Wrapper::reciprocal, {bits(-0x1p127F)}), bits(-0.0F));
  EXPECT_EQ(answer(Wrapper::reciprocal, {bits(INFINITY)}), 0);
  for (int step = 0; step < 68; ++step) {
    const auto value = static_cast<float>(0.25 * std::pow(3.7, step));
    EXPECT_NEAR(answer(Wrapper::reciprocal, {bits(value)}), bits(model::reciprocal(value)), 1);
  }
}

TEST(Ptx, WidensF16WithItsSubnormals) {
  EXPECT_EQ(answer(Wrapper::widen_f16, {0xc100}), bits(-2.5F));
  EXPECT_EQ(answer(Wrapper::widen_f16, {0x0001}), bits(0x1p-24F));
  EXPECT_EQ(answer(Wrapper::widen_f16, {0x7c00}), bits(INFINITY));
  expect_model(
      Wrapper::widen_f16, [](auto a, auto, auto) { return bits(model::widen_f16(a)); }, 0xfbff);
}

TEST(Ptx, NarrowsToF16ToNearestEven) {
  EXPECT_EQ(answer(Wrapper::narrow_f16, {bits(2049), bits(2051)}), 0x68026800);
  EXPECT_EQ(answer(Wrapper::narrow_f16, {bits(0x1p-24F), bits(-65520)}), 0xfc000001);
  expect_model(Wrapper::narrow_f16,
               [](auto a, auto b, auto) { return narrow_bits(model::narrow_f16, a, b); });
}

TEST(Ptx, LoadsEachSize) {
  EXPECT_EQ(run(Wrapper::load_once, {.inputs = {{{0x50004, 6, 7, 8, 9}}}}).results[1],
            (Words{4, 0x50004, 6, 8}));
}

TEST(Ptx, SharesMemoryWithinABlock) {
  EXPECT_EQ(run(Wrapper::shared, {.inputs = {{{42}}}}).results[31][0], 42);
}

class PtxForBf16 : public testing::Test {
 protected:
  void SetUp() override {
    if (answer(Wrapper::has_bf16) == 0) {
      GTEST_SKIP() << "the device is older than sm_80";
    }
  }
};

TEST_F(PtxForBf16, NarrowsToNearestEven) {
  EXPECT_EQ(answer(Wrapper::narrow_bf16, {bits(257), bits(259)}), 0x43824380);
  EXPECT_EQ(answer(Wrapper::narrow_bf16, {bits(0x1p-133F), bits(-3.4e38F)}), 0xff800001);
  expect_model(Wrapper::narrow_bf16,
               [](auto a, auto b, auto) { return narrow_bits(model::narrow_bf16, a, b); });
}

TEST_F(PtxForBf16, CopiesRowsAndLoadsThemAsMatrices) {
  Exchange given{};
  for (std::uint32_t row = 0; row < 32; ++row) {
    given.results[row] = {10 * row, (10 * row) + 1, (10 * row) + 2, (10 * row) + 3};
  }
  EXPECT_EQ(run(Wrapper::copy_and_load_matrices, given).results[(4 * 5) + 2],
            (Words{52, 132, 212, 292}));
}

TEST_F(PtxForBf16, LoadsTransposedMatrices) {
  Exchange given{};
  for (std::uint32_t at = 0; at < 32 * 4; ++at) {  // element c of row r is 0x100 * r + c
    given.results[at / 4][at % 4] = (0x01000100 * (at / 4)) + (0x00020002 * (at % 4)) + 0x00010000;
  }
  EXPECT_EQ(run(Wrapper::load_transposed, given).results[(4 * 5) + 2],
            (Words{0x05050405, 0x0d050c05, 0x15051405, 0x1d051c05}));
}

TEST_F(PtxForBf16, RaisesTwoToAPower) {
  EXPECT_EQ(answer(Wrapper::exp2, {0xc0400000}), 0x3e000000);  // of -3
  EXPECT_EQ(answer(Wrapper::exp2, {0xff800000}), 0);
  EXPECT_EQ(answer(Wrapper::exp2, {0xc3020000}), 0);  // of -130
}

TEST_F(PtxForBf16, FusesAMultiplyAndAnAdd) {
  // Subnormals count in full: 255 and 3 of the smallest, times 2^127.
  EXPECT_EQ(answer(Wrapper::fma_bf16, {0x000300ff, 0x7f007f00, 0}), 0x3d40407f);
  // 131·1 - 136 = -5 in the low half, and 129·129 - 16640 = 1 in the high one.
  EXPECT_EQ(answer(Wrapper::fma_bf16, {0x43014303, 0x43013f80, 0xc682c308}), 0x3f80c0a0);

  expect_model(Wrapper::fma_bf16, model::fma_bf16);
}

template <class T>
void expect_documented_layout(Wrapper wrapper, auto narrow) {
  // Small integers, so that every order of summing is exact.
  const auto a = [](int row, int k) {
    return static_cast<float>((((row * 7) + (k * k * 3)) % 23) - 11);
  };
  const auto b = [](int k, int column) {
    return static_cast<float>((((k * 5) + (column * 11)) % 19) - 9);
  };
  Exchange given{};
  for (int lane = 0; lane < 32; ++lane) {
    const int g = lane / 4;
    const int k = 2 * (lane % 4);
    const auto of_a = [&](int row, int at) { return narrow(a(row, at), a(row, at + 1)); };
    const auto of_b = [&](int at) { return narrow(b(at, g), b(at + 1, g)); };
    given.inputs[lane] = {of_a(g, k),         of_a(g + 8, k), of_a(g, k + 8),
                          of_a(g + 8, k + 8), of_b(k),        of_b(k + 8)};
    given.results[lane] = {bits(1000), bits(2000), bits(3000), bits(4000)};
  }
  const Exchange got = run(wrapper, given);
  for (int lane = 0; lane < 32; ++lane) {
    std::array<float, 4> expected{1000, 2000, 3000, 4000};
    const std::array<float, 4> modelled = model::mma<T>(given.inputs, lane, expected);
    for (int at = 0; at < 4 * 16; ++at) {
      const int i = at / 16;
      expected[i] +=
          a((lane / 4) + (8 * (i / 2)), at % 16) * b(at % 16, (2 * (lane % 4)) + (i % 2));
    }
    EXPECT_EQ(got.results[lane], std::bit_cast<Words>(expected)) << "lane " << lane;
    EXPECT_EQ(modelled, expected) << "lane " << lane;
  }
}

TEST_F(PtxForBf16, MultipliesMatricesInTheDocumentedLayout) {
  expect_documented_layout<Bfloat16>(Wrapper::mma_bf16, model::narrow_bf16);
  expect_documented_layout<Float16>(Wrapper::mma_f16, model::narrow_f16);
}

}  // namespace
}  // namespace tensoryard::cuda
