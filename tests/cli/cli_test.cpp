// The commands other than `check`.
#include "cli/cli.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace tensoryard::test {
namespace {

TEST_F(Cli, RunReadsSlicesOfFilesWithAwkwardNames) {
  save(folder / "a: b.gguf", {{"w[0].T", counting({4, 3})}});
  EXPECT_EQ(run("run add 'a: b.gguf:w[0].T[::2, 1:]' -1"), 0) << err;
  EXPECT_EQ(out, "f32[2,2]\n[[0, 1],\n [6, 7]]\n");
  EXPECT_EQ(json_of("run log 'a: b.gguf:w[0].T[None, ..., 0].T[:1]'"),
            nlohmann::json::parse(R"({"dtype":"f32","shape":[1,1],"values":["-inf"]})"));
}

TEST_F(Cli, RunSavesItsResult) {
  EXPECT_EQ(run("run quantize 'f32[2,64]' dtype=q8_0 --out q.gguf"), 0) << err;
  EXPECT_EQ(to_string(runtime().open(folder / "q.gguf").at("out")), "q8_0[2,64]");
}

TEST_F(Cli, DtypesMayBeInCapitals) {
  EXPECT_EQ(run("run quantize 'BF16[2,64]' dtype=Q8_0 --out q.gguf"), 0) << err;
  EXPECT_EQ(json_of("convert q.gguf r.gguf --dtype Q4_0")["tensors"][0]["to"], "q4_0");
}

TEST_F(Cli, WrongWordsComeBackAsText) {
  for (const std::string start : {"devices ", "run ", "run relu ", "inspect ", "ops --device "}) {
    EXPECT_NE(run(start + "'{}\x1b[2J\n\xff'"), 0);
    EXPECT_THAT(err, HasSubstr(R"({}\x1b[2J\x0a\xff)")) << start;
    EXPECT_EQ(std::ranges::count(err, '\n'), 1);
  }
}

TEST_F(Cli, RunPrintsAndSavesBothOfTwoResults) {
  save(folder / "in.gguf", {{"x", tensor({5, 7, 6}, {3})}});
  EXPECT_EQ(run("run topk in.gguf:x k=2"), 0) << err;
  EXPECT_EQ(out, "out0: f32[2]\n[7, 6]\nout1: i64[2]\n[1, 2]\n");
  EXPECT_EQ(json_of("run topk in.gguf:x k=1"),
            nlohmann::json::parse(R"({"out0":{"dtype":"f32","shape":[1],"values":[7]},
                                      "out1":{"dtype":"i64","shape":[1],"values":[1]}})"));
  EXPECT_EQ(run("run sort in.gguf:x --out sorted.safetensors"), 0) << err;
  const File saved = runtime().open(folder / "sorted.safetensors");
  EXPECT_THAT(values(saved.at("out0")), ElementsAre(5, 6, 7));
  EXPECT_THAT(whole_values(saved.at("out1")), ElementsAre(0, 2, 1));
  const auto timing = json_of("bench topk in.gguf:x k=2");
  EXPECT_DOUBLE_EQ(timing["gb_per_second"].get<double>() * timing["seconds"].get<double>(),
                   1e-9 * ((3 * 4) + (2 * 4) + (2 * 8)));
}

TEST_F(Cli, ExplainShowsStepsOnTheChosenDevice) {
  const auto route = json_of("explain add 'f32[4,2][::2]' 'f32[2,2]' --device late", with_late);
  EXPECT_EQ(route["actions"][0]["step"], "contiguous");
  EXPECT_EQ(route["actions"][2]["kernel"], "late/plain");
}

TEST_F(Cli, InspectKeepsNamesAsText) {
  save(folder / "m.gguf", {{"a\x1b[2J\xff", ones({1, 32}, q4_0)}},
       {{"k\n", {std::vector<float>(9, 0.5)}}});
  EXPECT_EQ(run("inspect m.gguf"), 0);
  EXPECT_THAT(out, testing::AllOf(HasSubstr("a\\x1b[2J\\xff"), HasSubstr("q4_0"),
                                  HasSubstr("k\\x0a"), HasSubstr("of 9")));
  EXPECT_EQ(json_of("inspect m.gguf")["metadata"]["k\n"].size(), 9U);
}

TEST_F(Cli, ConvertListsWhatItKeptAsText) {
  save(folder / "in.safetensors",
       {{"w", normal({2, 32})}, {"b\x1b[2J", normal({32})}, {"head", normal({2, 32})}});
  EXPECT_EQ(run("convert --keep 'h*' in.safetensors out.gguf --dtype q8_0"), 0);
  EXPECT_THAT(out, testing::AllOf(testing::ContainsRegex(R"(b.x1b.2J +f32 +.32. +a vector)"),
                                  testing::ContainsRegex("head .* asked for"),
                                  testing::ContainsRegex("f32 +q8_0 +1 +256 B +68 B")));
  EXPECT_EQ(err, "");
  const auto report = json_of("convert out.gguf back.safetensors --dtype bf16 --keep head");
  EXPECT_EQ(report["bytes"], folder.read("back.safetensors").size());
  EXPECT_EQ(report["tensors"][0],
            nlohmann::json::parse(
                R"({"name":"w","shape":[2,32],"from":"q8_0","to":"bf16","kept":null})"));
  EXPECT_EQ(report["tensors"][2]["kept"], "asked for");
  EXPECT_EQ(run("convert in.safetensors out.gguf --dtype bf15"), 1);
  EXPECT_THAT(err, HasSubstr("did you mean 'bf16'?"));
}

TEST_F(Cli, ConvertDrawsItsProgressOnATerminalAndWipesIt) {
  save(folder / "in.gguf", {{"a", normal({32})}, {"b", normal({96})}});
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  std::array<char, 64> path{};
  ASSERT_TRUE(unlockpt(terminal) == 0 && ptsname_r(terminal, path.data(), path.size()) == 0);
  EXPECT_EQ(run("convert in.gguf out.gguf", std::string(R"(sh -c '"$@" 2>$0' )") + path.data()), 0);
  std::string drawn;
  for (char next = 0; read(terminal, &next, 1) == 1;) {
    drawn += next;
  }
  close(terminal);
  EXPECT_THAT(drawn, testing::AllOf(HasSubstr(" 25% [#######  "), HasSubstr("512 B of 512 B"),
                                    testing::EndsWith("\r\x1b[K")));
}

TEST_F(Cli, ALimitOnFileSizesIsAnErrorThatLeavesTheOldFile) {
  save(folder / "in.gguf", {{"w", normal({64, 64})}});
  std::ignore = folder.write("out.gguf", "old");
  for (const char* const command :
       {"convert in.gguf out.gguf", "run neg in.gguf:w --out out.gguf"}) {
    EXPECT_EQ(run(command, R"(sh -c 'ulimit -f 4; "$@"' sh)"), 1);
    EXPECT_THAT(err, HasSubstr("out.gguf: cannot write"));
    EXPECT_EQ(folder.read("out.gguf"), "old");
  }
}

TEST_F(Cli, RunMaySaveOverItsOwnOperand) {
  save(folder / "x.gguf", {{"out", counting({2})}});
  EXPECT_EQ(run("run add x.gguf:out 1 --out x.gguf"), 0) << err;
  EXPECT_THAT(values(runtime().open(folder / "x.gguf").at("out")), ElementsAre(1, 2));
}

/// Bytes as they lie in a header.
template <class... Numbers>
std::string stored(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

std::string repeated(int times, const auto& piece) {
  std::string all;
  for (int index = 0; index < times; ++index) {
    all += piece(index);
  }
  return all;
}

TEST_F(Cli, AFilePastALimitIsRefusedInLittleMemory) {
#ifdef __SANITIZE_ADDRESS__
  const std::string capped;  // its shadow memory would count
#else
  const std::string capped = R"(sh -c 'ulimit -d 262144; "$@"' sh)";
#endif
  const auto gguf = [](std::int64_t tensors, std::int64_t keys) {
    return "GGUF" + stored(3, tensors, keys);
  };
  const auto safetensors = [](const std::string& header) { return stored(header.size()) + header; };
  const std::string key = stored(1L) + "k";
  constexpr int string = 8;
  constexpr int array = 9;
  const std::vector<std::pair<std::string, std::string>> cases{
      {gguf((1 << 20) + 1, 0), "1048577 tensors"},
      {gguf(0, (1 << 16) + 1), "65537 metadata keys"},
      {gguf(0, 1) + stored(1L << 30), "key of 1073741824 bytes"},
      {gguf(0, 1) + key + stored(string, 1L << 30), "the limit is 268435456 in all"},
      {gguf(0, 1) + key + stored(array, string, (1L << 24) + 1), "16777217 items"},
      {gguf(0, 1) + key + stored(array, array, 1L << 24, string, 1L), "16777216 items in all"},
      {gguf(0, 1) + key + stored(array) + repeated(8, [&](int) { return stored(+array, 1L); }),
       "more than 8 deep"},
      {gguf(1, 0) + key + stored(9), "9 axes"},
      {gguf(1, 0) + key + stored(2, 1L << 40, 1L << 40), "2^58 elements"},
      {gguf(1, 0) + key + stored(1, -1L, 36), "negative extent"},
      {stored(100'000'001L) + "{", "the limit is 100000000"},
      {safetensors(R"({"a":{"x":)" + std::string(1 << 20, '[')), "more than 16 deep"},
      {safetensors(R"({"a":{"shape":[1,1,1,1,1,1,1,1,1]}})"), "more than 8 axes"},
      {safetensors("{\"" + std::string(1 << 16, 'k') + "\":"), "key of 65536 bytes"},
      {safetensors(R"({"__metadata__":{)" +
                   repeated(65537, [](int n) { return '"' + std::to_string(n) + R"(":"",)"; })),
       "more than 65536 metadata keys"},
      {"{" + std::string(1024, ' '), "bytes of JSON; the limit is 100000000"}};
  for (const auto& [start, reason] : cases) {
    std::filesystem::resize_file(folder.write("model", start), 2LL << 30);  // with a hole
    EXPECT_EQ(run("inspect model", capped), 1) << reason;
    EXPECT_THAT(err, HasSubstr(reason));
  }
}

TEST_F(Cli, OpsTellsNativeFromAdaptedAndUnsupported) {
  const auto cells = json_of("ops silu --device cpu")["silu"]["devices"]["cpu"];
  EXPECT_EQ(cells["bf16"], "native");
  EXPECT_EQ(cells["q4_k"], "adapted");
  EXPECT_EQ(json_of("ops linear --device cpu")["linear"]["devices"]["cpu"]["i32"], "unsupported");
}

TEST_F(Cli, BenchPacksTheWeights) {
  const auto timing = json_of("bench linear 'f32[2,32]' 'f32[4,32]'");
  EXPECT_THAT(timing["call"].get<std::string>(), HasSubstr("w: packed f32[4,32]"));
  EXPECT_DOUBLE_EQ(timing["gop_per_second"].get<double>() * timing["seconds"].get<double>(),
                   512e-9);
}

TEST_F(Cli, BenchCountsOnlyTheExpertsInUse) {
  const auto timing = json_of("bench moe_linear 'f32[32]' 'f32[9,4,32]' 'i32[1]'");
  EXPECT_DOUBLE_EQ(timing["gb_per_second"].get<double>() * timing["seconds"].get<double>(),
                   4e-9 * (32 + (4 * 32) + 1 + 4));
}

TEST_F(Cli, RunTakesABroadcastViewAndTheKernelToUse) {
  save(folder / "x.gguf", {{"x", counting({2})}});
  EXPECT_EQ(run("run neg 'x.gguf:x[1:].broadcast[2,2]' kernel=cpu/reference"), 0) << err;
  EXPECT_EQ(out, "f32[2,2]\n[[-1, -1],\n [-1, -1]]\n");
  EXPECT_EQ(json_of("explain neg 'f32[2]' kernel=cpu/reference")["actions"][0]["kernel"],
            "cpu/reference");
}

TEST_F(Cli, TheEnvironmentOverridesTheFile) {
  std::ignore = folder.write("app.toml", "devices = 'cpu'\nlog = 'off'\nthreads = 5");
  EXPECT_EQ(
      run("run tanh 'f32[1]'",
          with_late + " TENSORYARD_CONFIG=app.toml TENSORYARD_DEVICE=late:1 TENSORYARD_LOG=warn"),
      0);
  EXPECT_THAT(err, HasSubstr("tensoryard: warning: tanh(x: f32[1]) on late:1"));
  EXPECT_EQ(json_of("devices", "TENSORYARD_CONFIG=app.toml")["devices"].back()["description"],
            "host, 5 threads");
  EXPECT_EQ(run("devices", "TENSORYARD_DEVICE=cpi"), 1);
  EXPECT_THAT(err, HasSubstr("TENSORYARD_DEVICE: unknown backend 'cpi'; did you mean 'cpu'?"));
}

TEST_F(Cli, AnAffinityOfOneCpuGivesOneThread) {
  EXPECT_EQ(json_of("devices", "taskset -c " + std::to_string(sched_getcpu()))["devices"]
                .back()["description"],
            "host, 1 thread");
}

TEST_F(Cli, ExitStatusTellsFailureFromWrongUsage) {
  EXPECT_EQ(run("run --help"), 0);
  EXPECT_THAT(out, HasSubstr("Examples:"));
  for (const char* const wrong :
       {"", "frobnicate", "run ad 1 2", "run relu 'f32[2'", "run relu 'f32[2][1,1]'",
        "run relu 'f32[2]' k=1", "run add 'f32[2]' @0.5", "convert a.gguf"}) {
    EXPECT_EQ(run(wrong), 2) << wrong;
  }
  for (const char* const failing : {"run add 'f32[2]' 'f32[3]'", "run relu absent.gguf:w",
                                    "inspect absent.gguf", "devices --config absent.toml"}) {
    EXPECT_EQ(run(failing), 1) << failing;
    EXPECT_THAT(err, testing::StartsWith("tensoryard: "));
  }
}

}  // namespace
}  // namespace tensoryard::test
