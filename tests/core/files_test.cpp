// GGUF and safetensors.
#include <sys/stat.h>

#include <random>

#include "support/support.hpp"

namespace tensoryard::test {
namespace {

struct Files : testing::Test {
  /// The bytes of a small good file, with the tensors `first` and `second`.
  [[nodiscard]] std::string good(const std::string& extension) const {
    save(folder / ("good" + extension), {{"first", counting({2, 32})}, {"second", counting({64})}},
         {{"key", {"text"}}});
    return folder.read("good" + extension);
  }

  [[nodiscard]] File open(std::string_view bytes, const std::string& name = "model") const {
    return runtime().open(folder.write(name, bytes));
  }

  static std::string safetensors(const std::string& header, std::size_t data) {
    std::string length(8, '\0');
    sdk::store(length.data(), std::uint64_t{header.size()});
    return length + header + std::string(data, '\0');
  }

  Folder folder;
};

TEST_F(Files, GgufKeepsEveryTypeOfMetadataAndAnyView) {
  const Metadata metadata{
      {"u8", {std::uint8_t{200}}},
      {"i64", {std::int64_t{-5}}},
      {"real", {0.25F}},
      {"flag", {true}},
      {"general.alignment", {std::uint32_t{64}}},
      {"flags", {std::vector{true, false}}},
      {"words", {std::vector<std::string>{"a", std::string("\0\xff", 2)}}},
      {"nested",
       {std::vector<MetadataValue>{{std::vector<double>{1}}, {std::vector<std::int16_t>{}}}}}};
  const Tensor blocks = normal({6, 256}, q6_k);
  const NamedTensors tensors{{"packed", pack(blocks)},
                             {"rows", blocks.slice(0, {.step = -2})},
                             {"turned", counting({2, 3}).transpose(0, 1)},
                             {"scalar", full({}, 7, bf16)},
                             {"none", full({0, 2}, 0)},
                             {"remote", counting({3}, late_runtime().device("late"))}};
  save(folder / "all.gguf", tensors, metadata);
  const File file = runtime().open(folder / "all.gguf");
  EXPECT_EQ(file.metadata(), metadata);
  for (const auto& [key, saved] : tensors) {
    EXPECT_EQ(to_string(file.at(key)), to_string(saved));
    EXPECT_EQ(values(file.at(key)), values(saved));
  }
  EXPECT_EQ(file.get<int>("u8"), 200);
  EXPECT_ERROR(file.get<unsigned>("i64"), file, "'i64' is -5");
  EXPECT_ERROR(file.at("row"), file, "did you mean 'rows'?");
  EXPECT_ERROR(fill(0, {.out = file.at("turned")}), argument, "read-only");
}

TEST_F(Files, SafetensorsKeepsEveryDenseDtype) {
  NamedTensors tensors;
  for (const Dtype dtype : all_dtypes()) {
    if (!is_quantized(dtype)) {
      tensors.emplace_back("\"" + std::string(name(dtype)), normal({3}, dtype));
    }
  }
  save(folder / "all.safetensors", tensors, {{"note", {"a\n\"b\""}}, {"count", {3}}});
  const File file = runtime().open(folder / "all.safetensors");
  for (const auto& [key, saved] : tensors) {
    EXPECT_EQ(file.at(key).dtype(), saved.dtype());
    EXPECT_EQ(values(file.at(key)), values(saved));
  }
  EXPECT_EQ(file.get<std::string>("note"), "a\n\"b\"");
  EXPECT_EQ(file.get<std::string>("count"), "3");
}

TEST_F(Files, AFailedSaveLeavesTheOldFile) {
  const std::string before = good(".safetensors");
  EXPECT_ERROR(save(folder / "good.safetensors", {{"w", ones({1, 32}, q8_0)}}), dtype,
               "no block formats");
  const Tensor lost = counting({2}, late_runtime("backend.late.copies = 1").device("late"));
  EXPECT_ERROR(save(folder / "good.safetensors", {{"w", lost}}), device_lost, "good.safetensors");
  EXPECT_ERROR(save(folder / "no/such.gguf", {}), file, "No such file");
  EXPECT_EQ(folder.read("good.safetensors"), before);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / ""), {}), 1);
}

TEST_F(Files, ATensorOutlivesItsFileAndASaveOverIt) {
  const Tensor kept = open(good(".gguf"), "model.gguf").at("second");
  save(folder / "model.gguf", {{"second", kept + 1}});
  EXPECT_EQ(values(kept), values(counting({64})));
}

TEST_F(Files, OneThatIsWrittenToInPlaceLendsNoMoreTensors) {
  const std::string bytes = good(".gguf");
  const File replaced = open(bytes, "replaced.gguf");
  save(folder / "replaced.gguf", {});
  const File removed = open(bytes, "removed");
  std::filesystem::remove(folder / "removed");
  for (const File& file : {replaced, removed}) {
    EXPECT_EQ(values(file.at("second")), values(counting({64})));
  }
  const File cut = open(bytes, "cut");
  std::filesystem::resize_file(folder / "cut", 0);
  EXPECT_ERROR(cut.at("second"), file, "cut has been written to");
}

TEST_F(Files, SavingToALinkLeavesItsTargetAlone) {
  const std::string before = good(".gguf");
  std::filesystem::create_symlink(folder / "good.gguf", folder / "link.gguf");
  save(folder / "link.gguf", {});
  EXPECT_EQ(folder.read("good.gguf"), before);
  EXPECT_THAT(runtime().open(folder / "link.gguf").entries(), testing::IsEmpty());
}

TEST_F(Files, WhatCouldNotBeReadBackAsItIsIsRefusedBeforeAnythingIsWritten) {
  const Runtime with_sign(
      Config{.disable = {"cuda", "vulkan"}, .plugin_paths = {TY_TEST_PLUGINS "/sign"}});
  const Tensor coded = from_codes(full({1, 32}, 1, i8), full({}, 1));
  const Tensor added = empty({1, 32}, dtype_named("sign1"), with_sign.cpu());
  const Tensor vast = full({}, 0, f64).broadcast_to({1LL << 58});
  for (const std::filesystem::path& path : {folder / "m.gguf", folder / "m.safetensors"}) {
    EXPECT_ERROR(save(path, {{"a", counting({1})}, {"w", coded}}), dtype, "'w' is q8_z[1,32]",
                 "neither GGUF nor safetensors", "dequantize");
    EXPECT_ERROR(save(path, {{"w", added}}), dtype, "'w' is sign1[1,32]", "neither");
    EXPECT_ERROR(save(path, {{std::string(65536, 'n'), counting({1})}}), file, "limit is 65535");
    EXPECT_ERROR(save(path, {{"a", vast}, {"b", vast}, {"c", vast}, {"d", vast}}), file, "2^61");
    EXPECT_ERROR(save(path.string() + '\0' + ".gguf", {}), argument, "zero byte");
  }
  const Tensor no_blocks = ones({1, 32}, q8_0).slice(0, {.stop = 0}).slice(1, {.stop = 5});
  EXPECT_ERROR(save(folder / "m.gguf", {{"w", no_blocks}}), file, "'w'", "rows of 5");
  EXPECT_ERROR(save(folder / "m.safetensors", {{"a\xff", counting({1})}}), argument, "'a\\xff'",
               "not UTF-8");
  EXPECT_ERROR(save(folder / "m.safetensors", {}, {{"words", {std::vector<std::string>{"\xc3"}}}}),
               argument, "'words'", "not UTF-8");
  EXPECT_TRUE(std::filesystem::is_empty(folder / ""));
}

TEST_F(Files, NamesAndMetadataStayText) {
  const std::string name =
      "{} {0} %s\"\\\n\x1b[2J\u009b\u202e";  // NOLINT(misc-misleading-bidirectional)
  const std::string shown = R"({} {0} %s"\\x0a\x1b[2J\xc2\x9b\xe2\x80\xae)";
  for (const std::filesystem::path& path : {folder / "{}.gguf", folder / "{}.safetensors"}) {
    save(path, {{name, counting({2})}}, {{name, {name}}});
    const File file = runtime().open(path);
    EXPECT_THAT(values(file.at(name)), ElementsAre(0, 1));
    EXPECT_EQ(file.get<std::string>(name), name);
    EXPECT_ERROR(file.at("other"), file, "{}.", shown);
    EXPECT_ERROR(file.get<int>(name), file, shown);
  }
}

TEST_F(Files, TheContentDecidesTheFormat) {
  EXPECT_EQ(open(good(".gguf"), "MODEL.GGUF").format(), FileFormat::gguf);
  EXPECT_EQ(open(good(".safetensors"), "my modèle: v2.gguf").format(), FileFormat::safetensors);
  std::filesystem::create_symlink(folder / "good.gguf", folder / "a1b2c3");
  EXPECT_TRUE(runtime().open(folder / "a1b2c3").contains("first"));
}

TEST_F(Files, WhatIsNoModelIsNamed) {
  for (const std::string name : {"model.gguf", "model.safetensors"}) {
    EXPECT_ERROR(open("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", name), file,
                 name, "Git LFS pointer");
    EXPECT_ERROR(open("\n<!DOCTYPE html><html></html>", name), file, "HTML page");
    EXPECT_ERROR(open("", name), file, "empty");
    EXPECT_ERROR(open("PK\x03\x04 archive/data.pkl", name), file, "PyTorch pickle");
    EXPECT_ERROR(open("\x80\x02\x8a\x0al", name), file, "PyTorch pickle");
    EXPECT_ERROR(open("\x1f\x8b\x08", name), file, "gzip");
    EXPECT_ERROR(open("Entry not found", name), file, "starts with 'Entry not found'");
    EXPECT_ERROR(open("tjgg\x03", name), file, "old GGML");
    EXPECT_ERROR(open(std::string("\xff\xfe{\0}\0", 6), name), file, "UTF-16");
    EXPECT_ERROR(open(std::string(5000, '\0'), name), file, "nothing but zeros");
  }
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_ERROR(runtime().open(folder / "pipe"), file, "a pipe");
  EXPECT_ERROR(runtime().open((folder / "model.gguf").string() + '\0'), argument, "zero byte");
  EXPECT_ERROR(runtime().open(folder / "absent"), file, "absent", "No such file");
  EXPECT_ERROR(runtime().open(folder / ""), file, "directory");
}

TEST_F(Files, ACutFileNamesTheTensorAndBothSizes) {
  for (const std::string& whole : {good(".gguf"), good(".safetensors")}) {
    EXPECT_ERROR(open(whole.substr(0, whole.size() - 100)), file, "'second'",
                 std::to_string(whole.size()), std::to_string(whole.size() - 100));
    EXPECT_ERROR(open(whole.substr(0, 40)), file, "inside its header");
  }
}

TEST_F(Files, GgufVersionsAndByteOrder) {
  std::string bytes = good(".gguf");
  bytes[4] = 2;
  EXPECT_TRUE(open(bytes).contains("first"));
  bytes[4] = 1;
  EXPECT_ERROR(open(bytes), file, "version 1");
  bytes.replace(4, 4, std::string("\0\0\0\3", 4));
  EXPECT_ERROR(open(bytes), file, "big-endian");
}

TEST_F(Files, AnUnknownTypeSpoilsOnlyItsTensor) {
  std::string bytes = good(".gguf");
  bytes[bytes.find("second") + 6 + 4 + 8] = 36;
  const File file = open(bytes);
  EXPECT_EQ(file.entries().size(), 2U);
  EXPECT_EQ(values(file.at("first")), values(counting({2, 32})));
  EXPECT_ERROR(file.at("second"), dtype, "'second'", "type 36");
  EXPECT_ERROR(convert(file, folder / "out.gguf"), dtype, "'second'", "type 36");
}

TEST_F(Files, SafetensorsMayBeUnalignedButNotInconsistent) {
  EXPECT_THAT(
      values(open(safetensors(R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}} )", 8))
                 .at("a")),
      ElementsAre(0, 0));
  EXPECT_ERROR(open(safetensors(R"({"a":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})", 8)),
               file, "'a'", "8 bytes");
  EXPECT_ERROR(
      open(safetensors(R"({"a\u001b":{"dtype":"F32","shape":[-1],"data_offsets":[0,8]}})", 8)),
      file, "'a\\x1b'");
  EXPECT_ERROR(open(safetensors(R"({"a":)", 0)), file, "not valid JSON");
}

TEST_F(Files, ASafetensorsHeaderMayHaveMoreButNoFieldTwice) {
  const File file = open(safetensors(
      R"( {"__metadata__":null, "a":{"data_offsets":[0,1],"x":[{"shape":[]}],"shape":[],"dtype":"U8"}})",
      1));
  EXPECT_EQ(to_string(file.at("a")), "u8[]");
  EXPECT_EQ(open(safetensors(R"({"__metadata__":{"n":3,"r":-0.50,"b":true}})", 0)).metadata(),
            (Metadata{{"n", {"3"}}, {"r", {"-0.50"}}, {"b", {"true"}}}));
  EXPECT_ERROR(open(safetensors(R"({"__metadata__":{"k":{}}})", 0)), file, "'k'", "only text");
  for (const std::string fields :
       {"1", "[]", "{}", R"({"dtype":"U8","shape":[1],"shape":[1],"data_offsets":[0,1]})",
        R"({"dtype":["U8"],"shape":[1],"data_offsets":[0,1]})",
        R"({"dtype":"U8","shape":{"n":1},"data_offsets":[0,1]})",
        R"({"dtype":"U8","shape":[[1]],"data_offsets":[0,1]})",
        R"({"dtype":"U8","shape":[1],"data_offsets":[0,1,0,1]})",
        R"({"dtype":"F4","shape":[1099511627776,1099511627776],"data_offsets":[0,1]})"}) {
    EXPECT_ERROR(open(safetensors(R"({"a":)" + fields + "}", 1)), file, "tensor 'a'") << fields;
  }
}

TEST_F(Files, ACorruptHeaderOpensOrIsAnErrorOfOurs) {
  std::mt19937 generator(5);
  int refused = 0;
  for (const std::string& whole : {good(".gguf"), good(".safetensors")}) {
    for (int round = 0; round < 400; ++round) {
      std::string bytes = whole;
      bytes[generator() % 160] = static_cast<char>(generator());
      try {
        const File file = open(bytes);
        for (const FileEntry& entry : file.entries()) {
          EXPECT_EQ(std::ssize(values(file.at(entry.name))), file.at(entry.name).count());
        }
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 300);
}

}  // namespace
}  // namespace tensoryard::test
