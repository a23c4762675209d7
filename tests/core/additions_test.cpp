// Ops and dtypes that plugins bring.
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

Runtime with_additions(const std::string& defect = "none") {
  return Runtime(Config{
      .disable = {"cuda", "vulkan"},
      .plugin_paths = {TY_TEST_PLUGINS "/sign", TY_TEST_PLUGINS "/frozen", TY_TEST_PLUGINS "/toy"},
      .log = LogLevel::off,
      .backend = {{"frozen", {{"defect", defect}}}}});
}

struct Additions : testing::Test {
  Runtime loaded = with_additions();
  Device cpu = loaded.cpu();
  Dtype sign1 = dtype_named("sign1");

  /// Rows of 32 values: -2 and then 2s; four times -3 and then 3s.
  [[nodiscard]] Tensor signs(const Device& on) const {
    struct Block {
      float size;
      std::uint32_t signs;
    };
    const std::array<Block, 2> blocks{{{2, 0b1}, {3, 0b1111}}};
    return from_bytes(std::as_bytes(std::span(blocks)), {2, 32}, sign1, on);
  }
};

TEST_F(Additions, AreListedAndPrinted) {
  EXPECT_THAT(ops(), testing::Contains(&find_op("sign_distance")));
  EXPECT_THAT(known_dtypes(), testing::Contains(sign1));
  EXPECT_EQ(name(sign1), "sign1");
  EXPECT_EQ(byte_size(sign1, 64), 16);
  EXPECT_EQ(to_string(signs(cpu)), "sign1[2,32]");
  EXPECT_ERROR(dtype_named("sign2"), dtype, "did you mean 'sign1'?");
  EXPECT_ERROR(empty({33}, sign1, cpu), shape, "sign1[33]", "block size, 32");
  EXPECT_ERROR(empty({32}, Dtype{255}, cpu), dtype, "255 is not the code");
}

TEST(AddedDtype, CanBeNamedInARouteBeforeItsPluginIsLoaded) {
  const auto with_route = [](const std::string& dtype) {
    return Runtime(Config::from_toml("plugin_paths = ['" TY_TEST_PLUGINS "/sign', '" TY_TEST_PLUGINS
                                     "/tiny']\nroute = [{backend = 'tiny', dtype = '" +
                                     dtype + "'}]"));
  };
  EXPECT_ERROR(with_route("sign2"), config, "config:2", "did you mean 'sign1'?");
  const Device cpu = with_route("sign1").cpu();
  const auto kernel_for = [&](Dtype dtype) {
    return explain("relu", {empty({2, 32}, dtype, cpu)}).actions.back().kernel;
  };
  EXPECT_EQ(kernel_for(dtype_named("sign1")), "tiny");
  EXPECT_NE(kernel_for(q8_0), "tiny");
}

TEST_F(Additions, ADtypeWorksInEveryFloatOpOnAnyViewAndDevice) {
  for (const Device& on : {cpu, loaded.device("toy")}) {
    const Tensor x = signs(on);
    EXPECT_THAT(values(sum(x, {.axis = 1})), ElementsAre(60, 72));
    EXPECT_THAT(values(x.transpose(0, 1).slice(0, {4, 2, -1})), ElementsAre(2, 3, 2, -3));
    EXPECT_THAT(values(linear(full({32}, 1, bf16, on), pack(x))), ElementsAre(60, 72));
    EXPECT_EQ(values(embedding(x, integers({1}, {}, i32, on))), values(x[1]));
    EXPECT_EQ(values(quantize(dequantize(x), {.dtype = sign1})), values(x));
  }
  EXPECT_TRUE(explain("silu", {signs(cpu)}).takes(Step::dequantize));
  EXPECT_ERROR(quantize(zeros({48}, f32, cpu), {.dtype = dtype_named("frozen_i8")}), unsupported,
               "no kernel that gives frozen_i8");
}

TEST_F(Additions, ADtypeIsBorrowedAtItsOwnAlignmentAndRefusedByFiles) {
  alignas(8) std::array<std::byte, 56> memory{};
  const Dtype format = dtype_named("frozen_i8");
  EXPECT_THAT(values(borrow(&memory[4], {48}, format, cpu)), Each(0));
  EXPECT_ERROR(borrow(&memory[2], {48}, format, cpu), argument, "multiple of 4");
  const Folder folder;
  for (const char* const file : {"a.gguf", "a.safetensors"}) {
    EXPECT_ERROR(save(folder / file, {{"x", signs(cpu)}}), dtype, "sign1");
  }
}

TEST_F(Additions, AnOpTakesTheBestRowAndAdaptsOtherOperands) {
  const Tensor x = signs(cpu);
  EXPECT_EQ(explain("sign_distance", {x, x}).actions.at(0).kernel, "sign/popcount");
  for (const Tensor& other : {x, cast(x, {.dtype = bf16}), x.to(loaded.device("toy"))}) {
    EXPECT_THAT(whole_values(call("sign_distance", {x, other})[0]), ElementsAre(0, 3, 3, 0));
  }
  EXPECT_ERROR(call("sign_distance", {x, x[0]}), shape,
               "sign_distance(a: sign1[2,32], b: sign1[32]): they must be [M, K] and [N, K]");
  EXPECT_ERROR(call("sign_distance", {x, zeros({2, 32}, i32, cpu)}), dtype, "b is i32[2,32]");
  EXPECT_ERROR(call("sign_distance", {x, x}, {{"dtype", f32}}), dtype, "can only be i64");
}

TEST_F(Additions, ACallCanNameItsKernel) {
  const Tensor x = signs(cpu);
  const Named reference{{"kernel", "sign/reference"}};
  EXPECT_TRUE(explain("sign_distance", {x, x}, reference).takes(Step::dequantize));
  EXPECT_THAT(whole_values(call("sign_distance", {x, x}, reference)[0]), ElementsAre(0, 3, 3, 0));
  EXPECT_ERROR(call("relu", {x}, reference), unsupported, "has no kernel 'sign/reference'");
}

TEST_F(Additions, AnOpWithNoRuleBroadcastsAndPromotesAndTakesOptions) {
  const Tensor x = tensor({1, 2}, {2, 1}, bf16, cpu);
  const Tensor doubled = call("frozen_scaled", {x})[0];
  EXPECT_EQ(to_string(doubled), "bf16[2,1]");
  EXPECT_THAT(values(doubled), ElementsAre(2, 4));
  const Tensor y =
      call("frozen_scaled", {x, counting({2}, cpu)}, {{"scale", 10}, {"then", "subtract"}})[0];
  EXPECT_EQ(to_string(y), "f32[2,2]");
  EXPECT_THAT(values(y), ElementsAre(10, 9, 20, 19));
  EXPECT_ERROR(call("frozen_scaled", {x}, {{"then", "divide"}}), argument, "add, subtract");
}

TEST_F(Additions, AnOpMayHaveTwoResultsAndBeReplayed) {
  const Tensor x = counting({5}, loaded.device("toy"));
  std::vector<Tensor> halves;
  const Graph graph = capture([&] { halves = call("frozen_halves", {x}); });
  add(x, x, {.out = x});
  graph.replay();
  EXPECT_THAT(values(halves.at(0)), ElementsAre(0, 2, 4));
  EXPECT_THAT(values(halves.at(1)), ElementsAre(6, 8));
}

TEST_F(Additions, MeanTheSameInEveryRuntimeAndNeedTheirPluginToRun) {
  const Tensor x = signs(cpu).to(with_additions().cpu());
  EXPECT_EQ(x.dtype(), dtype_named("sign1"));
  EXPECT_THAT(values(x.select(1, 0)), ElementsAre(-2, -3));
  EXPECT_ERROR(dequantize(x.to(runtime().cpu())), unsupported, "dequantize(x: sign1[2,32])");
}

TEST_F(Additions, AMalformedOrConflictingOneRefusesItsPlugin) {
  for (const auto& [defect, reason] : std::map<std::string, std::string>{
           {"taken_dtype", "'q4_0' needs a lower-case name that is not taken"},
           {"empty_block", "blocks of 0 elements"},
           {"other_block", "already defined, as 48 elements in 52 bytes"},
           {"taken_op", "the op 'add' is built in"},
           {"no_case", "must have a case"},
           {"other_options", "already defined, with other operands or options"},
           {"taken_operand", "a lower-case name for each operand"},
           {"no_such_choice", "a default among"}}) {
    const std::vector<PluginInfo> plugins = with_additions(defect).plugins();
    EXPECT_THAT(std::ranges::find(plugins, "frozen", &PluginInfo::name)->refusal,
                HasSubstr(reason));
  }
}

}  // namespace
}  // namespace tensoryard::test
