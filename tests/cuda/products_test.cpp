// Which kernel takes which product, and sizes on both sides of each point where one changes its
// way.
#include "host.hpp"

namespace tensoryard::test {
namespace {

using testing::EndsWith;

bool is(std::string_view architecture) {
  return std::ranges::any_of(runtime().devices(), [&](const DeviceInfo& listed) {
    return listed.name == device().name() && listed.description.ends_with(architecture);
  });
}

std::string kernel_for(const char* op, const std::vector<Value>& operands) {
  const Explanation route = explain(op, operands);
  EXPECT_TRUE(route.is_native()) << to_string(route);
  return route.actions.back().kernel;
}

std::string linear_kernel(std::int64_t rows, bool is_packed) {
  if (is("sm_75")) {
    return rows <= 16 ? "groups" : "decode+cublaslt";
  }
  if (!is_packed && rows <= 2) {
    return "groups";
  }
  const std::string first = is_packed ? "" : "pack+";
  if (is("sm_90") && rows > 16) {
    return first + "tiles";
  }
  return rows <= 64 ? first + "panels" : "decode+cublaslt";
}

/// With bf16 activations and an f32 result, only two kernels round anything but their sums.
double bound_for(std::string_view kernel) {
  return kernel.ends_with("tiles") || (kernel.ends_with("cublaslt") && !is("sm_75")) ? 4e-3 : 1e-5;
}

void expect_right(const Tensor& x, const Tensor& w, const Tensor& exact_w,
                  const std::string& kernel) {
  SCOPED_TRACE(to_string(x) + " by " + to_string(w) + " on " + kernel);
  const Tensor bias = on_host({w.extent(0)}) * (max(abs(exact_w)).item<float>() / 4);
  EXPECT_THAT(kernel_for("linear", {x, w}), EndsWith(kernel));
  EXPECT_LT(relative_error(linear(x, w, {.bias = bias, .dtype = f32}),
                           linear(exact(x.to(runtime().cpu())), exact_w, {.bias = bias})),
            bound_for(kernel));
}

Tensor inputs(std::int64_t rows, std::int64_t depth) {
  return on_host({rows, depth}, bf16).to(device());
}

class Quantized : public testing::TestWithParam<Dtype> {
 protected:
  /// For blocks of 32, that ends in the middle of a step.
  static std::int64_t depth() { return std::max(96, 2 * info(GetParam()).block_length); }
};

TEST_P(Quantized, LinearIsRightOnEveryKernel) {
  const Tensor w = on_host({35, depth()}, GetParam());
  const Tensor plain = w.to(device());
  const Tensor packed = pack(plain);
  for (const std::int64_t rows : {2, 9}) {
    expect_right(inputs(rows, depth()), plain, exact(w), linear_kernel(rows, false));
  }
  for (const std::int64_t rows : {5, 17}) {
    expect_right(inputs(rows, depth()), packed, exact(w), linear_kernel(rows, packed.is_packed()));
  }
}

TEST_P(Quantized, PackedWeightsReadBackExactly) {
  const Tensor w = on_host({2, 19, depth()}, GetParam());
  const Tensor packed = pack(w.to(device()));
  EXPECT_EQ(dequantize(packed).to_vector<float>(), dequantize(w).to_vector<float>());
  EXPECT_EQ(values(packed), values(w));
}

INSTANTIATE_TEST_SUITE_P(EveryFormat, Quantized, testing::ValuesIn(block_formats()),
                         [](const auto& test) { return std::string(name(test.param)); });

TEST(Products, LinearIsRightForEveryCountOfRows) {
  const Tensor w = on_host({135, 96}, q4_1);
  for (const Tensor& weights : {w.to(device()), pack(w.to(device()))}) {
    for (const std::int64_t rows : {1, 3, 8, 16, 32, 33, 64, 65, 130}) {
      expect_right(inputs(rows, 96), weights, exact(w), linear_kernel(rows, weights.is_packed()));
    }
    expect_right(inputs(1025, 96), weights.slice(0, {0, 8}), exact(w.slice(0, {0, 8})),
                 "decode+cublaslt");
  }
}

// Three rows of w leave processors idle, so that warps and the blocks of a cluster share out K.
// With many, each block goes round its ring of x.
TEST(Products, LinearGivesEachWarpAndLaneSeveralTurns) {
  for (const auto& [outputs, depth] : {std::pair(3, 4864), std::pair(1000, 768)}) {
    const Tensor w = on_host({outputs, depth}, q4_k);
    for (const std::int64_t rows : {2, 18}) {
      expect_right(inputs(rows, depth), w.to(device()), exact(w), linear_kernel(rows, false));
    }
    expect_right(inputs(2, depth), pack(w.to(device())), exact(w), linear_kernel(2, true));
  }
}

TEST(Products, LinearTakesRowsFromTheMiddleOfPackedWeights) {
  const Tensor w = on_host({100, 96}, q5_0);
  const Tensor packed = pack(w.to(device()));
  for (const auto& [first, rows] : {std::pair(45, 2), std::pair(40, 20)}) {
    const Tensor x = inputs(rows, 97).slice(1, {1});  // off 16 bytes
    expect_right(x, packed.slice(0, {first, 97}), exact(w.slice(0, {first, 97})),
                 linear_kernel(rows, true));
  }
}

TEST(Products, OneScaleForAllWeightsIsNotRounded) {
  const float scale = 1 + 0x1p-8F;  // halfway between two bf16
  const Tensor w = quantize(full({32, 64}, 127 * scale, f32).to(runtime().cpu()), {.dtype = q8_0});
  const Tensor y = linear(full({20, 64}, 1, bf16), pack(w.to(device())), {.dtype = f32});
  EXPECT_LT(relative_error(y, full({20, 32}, 64 * 127 * scale, f32)), 1e-4);
}

/// Two ids for each token, of three experts. The first is much in favour.
Tensor skewed_ids(std::int64_t tokens) {
  return cast(clamp(abs(on_host({tokens, 2})) * 1.5, {.max = 2}), {.dtype = i32});
}

TEST(Products, ExpertsAreRightOnEveryKernel) {
  const Tensor w = on_host({3, 64, 128}, q4_0);
  for (const std::int64_t tokens : {1, 6, 14, 50}) {
    const Tensor x = on_host({tokens, 128}, bf16);
    const Tensor ids = skewed_ids(tokens);
    const Tensor expected = moe_linear(exact(x), exact(w), ids);
    for (const Tensor& weights :
         {w.to(device()), pack(w.to(device())), dequantize(w.to(device()))}) {
      const std::string kernel =
          kernel_for("moe_linear", {x.to(device()), weights, ids.to(device())});
      EXPECT_EQ(kernel.ends_with("tiles"),
                is("sm_90") && tokens == 50 && is_quantized(weights.dtype()));
      EXPECT_LT(relative_error(moe_linear(x, weights, ids, {.dtype = f32}), expected),
                bound_for(kernel))
          << tokens << " tokens on " << kernel;
    }
  }
}

void expect_experts(const Tensor& x, const Tensor& w, const Tensor& ids, const char* kernel) {
  SCOPED_TRACE(to_string(x) + " by " + to_string(w));
  EXPECT_THAT(kernel_for("moe_linear", {x.to(device()), w, ids.to(device())}),
              EndsWith(is("sm_75") ? "dots" : kernel));
  const Tensor sums = moe_linear(x, w, ids, {.dtype = f32});
  EXPECT_LT(relative_error(sums, moe_linear(exact(x), exact(w.to(runtime().cpu())), ids)), 1e-5);
  EXPECT_EQ(values(moe_linear(x, w, ids)), values(cast(sums, {.dtype = x.dtype()})));
}

TEST(Products, ExpertsOf16BitsTakeTheTensorCoresWhenTheyHaveSeveralRows) {
  for (const Dtype dtype : {bf16, f16}) {
    const Tensor w = on_host({3, 37, 72}, dtype).to(device());
    expect_experts(on_host({1, 72}, dtype), w, skewed_ids(1), "dots");
    for (const std::int64_t tokens : {6, 150}) {
      const Tensor x = on_host({tokens, 72}, dtype);
      expect_experts(x, w, skewed_ids(tokens), is("sm_90") ? "boxes" : "dense");
      expect_experts(x, w.slice(1, {2}), skewed_ids(tokens), "dense");  // unevenly spaced
    }
  }
}

// More tiles than the executor has processors, and more steps than the ring has boxes.
TEST(Products, ExpertsOf16BitsGoRoundTheRingFromTileToTile) {
  expect_experts(on_host({5, 328}, bf16), on_host({3, 520, 328}, bf16).to(device()),
                 integers({0, 1, 2, 0, 2, 1, 1, 0, 0, 2}, {5, 2}, i32, runtime().cpu()),
                 is("sm_90") ? "boxes" : "dense");
}

TEST(Products, ExpertsOf16BitsGoThroughSeveralBandsOfBatches) {
  const Tensor ids = arange(19, {.dtype = i32, .device = runtime().cpu()}).broadcast_to({2, 19});
  expect_experts(on_host({2, 8}, bf16), on_host({19, 260, 8}, bf16).to(device()), ids,
                 is("sm_90") ? "boxes" : "dense");
}

TEST(Products, ExpertsInF16NeverNarrowXToF16) {
  expect_experts(on_host({6, 72}, bf16) * 1e6, on_host({3, 37, 72}, f16).to(device()),
                 skewed_ids(6), "dots");
}

TEST(Products, ManyIdsAreSortedBySeveralBlocks) {
  const Tensor w = round(on_host({40, 1, 2}) * 4);
  const Tensor x = round(on_host({1100, 2}) * 4);
  const Tensor ids = cast(clamp(abs(on_host({1100, 2})) * 15, {.max = 39}), {.dtype = i32});
  EXPECT_EQ(values(moe_linear(x, w.to(device()), ids)), values(moe_linear(x, w, ids)));
}

TEST(Products, ExpertsMayOutnumberTheCountersInSharedMemory) {
  const Tensor w = round(on_host({1500, 1, 2}) * 4);
  const Tensor x = round(on_host({2, 2}) * 4);
  const Tensor ids = integers({1499, 0, 1024, 1499}, {2, 2}, i32, runtime().cpu());
  EXPECT_EQ(values(moe_linear(x, w.to(device()), ids)), values(moe_linear(x, w, ids)));
}

}  // namespace
}  // namespace tensoryard::test
