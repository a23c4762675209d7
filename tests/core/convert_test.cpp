// Converting models.
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>

#include "support/support.hpp"

namespace tensoryard::test {
namespace {

namespace fs = std::filesystem;

struct Convert : testing::Test {
  [[nodiscard]] File source(const std::string& name, const NamedTensors& tensors,
                            const Metadata& metadata = {}) const {
    save(folder / name, tensors, metadata);
    return runtime().open(folder / name);
  }

  /// Leaves a line for each tensor in `report`.
  File converted(const File& file, const std::string& name, const ConvertOptions& options = {}) {
    const std::vector<Conversion> tensors = convert(file, folder / name, options);
    File result = runtime().open(folder / name);
    report.clear();
    for (const Conversion& tensor : tensors) {
      EXPECT_EQ(result.at(tensor.name).dtype(), tensor.to);
      EXPECT_EQ(result.at(tensor.name).shape(), file.at(tensor.name).shape());
      report.push_back(tensor.name + " " + std::string(info(tensor.to).name) +
                       (tensor.why_kept.empty() ? "" : ": " + tensor.why_kept));
    }
    return result;
  }

  [[nodiscard]] std::int64_t files() const {
    return std::distance(fs::directory_iterator(folder / ""), {});
  }

  Folder folder;
  std::vector<std::string> report;
};

TEST_F(Convert, GivesWhatQuantizeGivesInEveryFormatOrRefusesBeforeAnyWork) {
  const Tensor w = normal({2, 2, 256}, bf16);
  const File file = source("in.safetensors", {{"w", w}});
  for (const Dtype format : block_formats()) {
    SCOPED_TRACE(name(format));
    Tensor wanted;
    try {
      wanted = quantize(w, {.dtype = format});
      save(folder / "out.gguf", {{"w", wanted}});
    } catch (const Error&) {
      const auto never = [](std::int64_t, std::int64_t) { ADD_FAILURE(); };
      EXPECT_THAT([&] { convert(file, folder / "out.gguf", {.dtype = format, .progress = never}); },
                  testing::ThrowsMessage<Error>(HasSubstr(std::string(name(format)))));
      continue;
    }
    EXPECT_EQ(values(converted(file, "out.gguf", {.dtype = format}).at("w")), values(wanted));
  }
}

TEST_F(Convert, TakesALargeTensorInPiecesAndReportsProgress) {
  const Tensor w = quantize(normal({2731, 1}) * normal({1, 768}), {.dtype = q8_0});
  std::vector<std::int64_t> seen;
  const auto note = [&](std::int64_t done, std::int64_t total) {
    seen.push_back(done);
    EXPECT_EQ(total, w.bytes().count());
  };
  const File file = converted(source("in.gguf", {{"w", w}}), "out.safetensors",
                              {.dtype = bf16, .progress = note});
  EXPECT_FALSE(max(ne(file.at("w"), dequantize(w, {.dtype = bf16}))).item<bool>());
  EXPECT_THAT(seen, ElementsAre(testing::Lt(w.bytes().count()), w.bytes().count()));
}

TEST_F(Convert, KeepsWhatCannotOrShouldNotBeQuantizedAndSaysWhy) {
  const File file = source("in.gguf", {{"w", normal({2, 64}, q4_0)},
                                       {"done", normal({2, 64}, q8_0)},
                                       {"none", full({0, 32}, 0)},
                                       {"bias", normal({64})},
                                       {"row", normal({1, 64}, f16)},
                                       {"scale", full({}, 2)},
                                       {"odd", normal({2, 48})},
                                       {"ids", cast(counting({2, 32}), {.dtype = i32})},
                                       {"head.0", normal({2, 32})}});
  const File result = converted(file, "out.gguf", {.dtype = q8_0, .keep = {"head.*"}});
  EXPECT_THAT(report, ElementsAre("w q8_0", "done q8_0", "none q8_0", "bias f32: a vector",
                                  "row f16: a vector", "scale f32: a scalar",
                                  "odd f32: rows of 48, in blocks of 32", "ids i32: no float",
                                  "head.0 f32: asked for"));
  for (const char* const same : {"done", "bias", "row", "scale", "odd", "ids", "head.0"}) {
    EXPECT_EQ(values(result.at(same)), values(file.at(same))) << same;
  }
  EXPECT_EQ(values(result.at("w")), values(quantize(dequantize(file.at("w")), {.dtype = q8_0})));
}

TEST_F(Convert, LeavesInF32WhatLlamaCppNeedsSo) {
  const Tensor w = normal({2, 32});
  const File file = source("in.gguf",
                           {{"blk.0.ffn_up.weight", w},
                            {"blk.0.ffn_gate_inp.weight", w},
                            {"blk.0.ffn_up_exps.bias", w},
                            {"output_norm.weight", w[0]}},
                           {{"general.architecture", {"llama"}}});
  converted(file, "out.gguf", {.dtype = f16});
  EXPECT_THAT(
      report,
      ElementsAre("blk.0.ffn_up.weight f16", "blk.0.ffn_gate_inp.weight f32: a router of experts",
                  "blk.0.ffn_up_exps.bias f32: no weight", "output_norm.weight f32: a vector"));
  const File uniform = converted(file, "out.safetensors", {.dtype = f16});
  EXPECT_THAT(report, Each(testing::EndsWith(" f16")));
  EXPECT_EQ(converted(uniform, "out.gguf").at("output_norm.weight").dtype(), f32);
}

TEST_F(Convert, WidensWhatTheFormatLacksWithoutLoss) {
  const File dense = source("in.safetensors", {{"a", integers({4294967295}, {1}, u32)},
                                               {"b", integers({255}, {1}, u8)},
                                               {"c", integers({1}, {1}, boolean)},
                                               {"d", full({1}, 57344, f8_e5m2)}});
  const File widened = converted(dense, "out.gguf");
  EXPECT_THAT(report, ElementsAre("a i64", "b i16", "c i8", "d f16"));
  for (const char* const name : {"a", "b", "c", "d"}) {
    EXPECT_EQ(whole_values(widened.at(name)), whole_values(dense.at(name)));
  }
  const Tensor w = normal({2, 256}, q6_k);
  EXPECT_EQ(values(converted(source("in.gguf", {{"w", w}}), "out.safetensors").at("w")), values(w));
}

TEST_F(Convert, MetadataKeepsItsTypesThroughSafetensors) {
  Metadata metadata{
      {"general.alignment", {std::uint32_t{64}}},
      {"text", {"3"}},
      {"large", {std::uint64_t{UINT64_MAX}}},
      {"small", {std::int8_t{-5}}},
      {"reals", {std::vector{0.1F, INFINITY, -INFINITY}}},
      {"flags", {std::vector{true, false}}},
      {"words", {std::vector<std::string>{"\"\n", "é"}}},
      {"nested",
       {std::vector<MetadataValue>{{std::vector<double>{1}}, {std::vector<std::int16_t>{}}}}}};
  const File flat = converted(source("in.gguf", {}, metadata), "out.safetensors");
  EXPECT_EQ(flat.get<std::string>("small"), "-5");
  EXPECT_EQ(converted(flat, "out.gguf").metadata(), metadata);

  for (const char* const edited : {"300", "1e30", "[", "\"x\""}) {
    metadata = flat.metadata();
    metadata["small"] = {edited};
    EXPECT_ERROR(convert(source("in.safetensors", {}, metadata), folder / "out.gguf"), file,
                 "'small'", "i8");
  }
}

TEST_F(Convert, KeysThatDescribeDtypesStayTrue) {
  const File file = source("in.gguf", {{"few", normal({2, 256})}, {"many", normal({20, 32})}},
                           {{"general.file_type", {std::uint32_t{15}}},
                            {"quantize.imatrix.file", {"old"}},
                            {"split.count", {std::uint16_t{0}}}});
  EXPECT_EQ(converted(file, "out.gguf").get<int>("general.file_type"), 15);
  EXPECT_EQ(converted(file, "out.gguf", {.dtype = q8_0}).metadata(),
            (Metadata{{"general.file_type", {std::uint32_t{7}}},
                      {"general.quantization_version", {std::uint32_t{2}}}}));
  EXPECT_EQ(converted(file, "out.gguf", {.dtype = q4_k}).get<int>("general.file_type"), 0);
  EXPECT_FALSE(
      converted(file, "out.gguf", {.dtype = f64}).metadata().contains("general.file_type"));
}

TEST_F(Convert, ValuesThatTheDtypeCannotHoldAreAnErrorThatNamesTheTensor) {
  Floats mask(64, -INFINITY);
  mask[0] = NAN;
  mask[1] = 65504;
  const File file =
      source("in.gguf", {{"mask", tensor(mask, {2, 32})}, {"large", tensor({NAN, -7e4}, {2})}});
  EXPECT_ERROR(convert(file, folder / "out.gguf", {.dtype = q8_0}), data, "tensor 'mask'", "NaN");
  EXPECT_ERROR(convert(file, folder / "out.gguf", {.dtype = f16}), data, "tensor 'large'", "-70000",
               "f16");
  EXPECT_EQ(files(), 1);
  EXPECT_EQ(values(converted(file, "out.gguf", {.dtype = f16, .keep = {"large"}}).at("mask"))[2],
            -INFINITY);
}

TEST_F(Convert, RefusesWrongRequestsAndWritesNothing) {
  const File file = source("in.safetensors", {{"w", normal({1, 1, 1, 2, 32})}});
  EXPECT_ERROR(convert(file, folder / "out.bin"), argument, ".gguf or .safetensors");
  EXPECT_ERROR(convert(file, folder / "out.gguf"), shape, "'w'", "4 axes");
  EXPECT_ERROR(convert(file, folder / "out.gguf", {.dtype = i8}), argument, "a float or a block");
  EXPECT_ERROR(convert(file, folder / "out.safetensors", {.dtype = q8_0}), argument,
               "write a .gguf");
  EXPECT_ERROR(convert(file, folder / "out.safetensors", {.keep = {"v"}}), argument, "matches 'v'");
  EXPECT_ERROR(convert(file, folder / "./in.safetensors"), argument, "would replace the source");
  fs::create_hard_link(folder / "in.safetensors", folder / "twin.safetensors");
  EXPECT_ERROR(convert(file, folder / "twin.safetensors"), argument, "would replace the source");
  fs::remove(folder / "twin.safetensors");
  fs::create_directory(folder / "out.safetensors");
  EXPECT_ERROR(convert(file, folder / "out.safetensors"), file, "directory");
  EXPECT_EQ(files(), 2);
}

TEST_F(Convert, TheOldFileStaysUntilTheNewOneIsWhole) {
  const fs::path out = folder.write("out.gguf", "old");
  const auto cancel = [&](std::int64_t, std::int64_t) {
    EXPECT_EQ(folder.read("out.gguf"), "old");
    throw std::range_error("cancelled");
  };
  EXPECT_THROW(convert(source("in.gguf", {{"w", normal({2, 32})}}), out, {.progress = cancel}),
               std::range_error);
  EXPECT_EQ(folder.read("out.gguf"), "old");
  EXPECT_EQ(files(), 2);
}

TEST_F(Convert, AKillOrAFailedWritePartWayLeavesTheOldFileAndNoOther) {
  const File file = source("in.gguf", {{"a", counting({64})}, {"b", counting({64})}});
  const fs::path out = folder.write("out.gguf", "old");
  const auto status_after = [&](void (*mishap)()) {
    const pid_t child = fork();
    if (child == 0) {
      const ConvertOptions options{.progress = [&](std::int64_t, std::int64_t) { mishap(); }};
      _exit(fails([&] { convert(file, out, options); }, ErrorCode::file, {"cannot write"}) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  };
  EXPECT_EQ(status_after([] { std::ignore = std::raise(SIGKILL); }), SIGKILL);
  EXPECT_EQ(status_after([] {
              const rlimit no_room{};
              std::ignore = std::signal(SIGXFSZ, SIG_IGN);
              setrlimit(RLIMIT_FSIZE, &no_room);
            }),
            0);
  EXPECT_EQ(folder.read("out.gguf"), "old");
  EXPECT_EQ(files(), 2);
}

TEST_F(Convert, ASourceThatIsWrittenToMeanwhileIsAnError) {
  const File file = source("in.safetensors", {{"w", full({(1 << 21) + 1}, 1, u8)}});
  const auto spoil = [&](std::int64_t, std::int64_t) {
    std::ofstream(folder / "in.safetensors", std::ios::app) << "more";
  };
  EXPECT_ERROR(convert(file, folder / "out.safetensors", {.progress = spoil}), file,
               "in.safetensors has been written to");
  EXPECT_EQ(files(), 1);
}

}  // namespace
}  // namespace tensoryard::test
