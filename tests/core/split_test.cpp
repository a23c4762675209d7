// Models in several files.
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* first_part = "m-00001-of-00002.gguf";
constexpr const char* second_part = "m-00002-of-00002.gguf";
constexpr const char* first_shard = "m-00001-of-00002.safetensors";
constexpr const char* second_shard = "m-00002-of-00002.safetensors";
constexpr const char* index_name = "m.safetensors.index.json";

/// The same model twice: `a` in the first file and `b` in the second.
struct Split : testing::Test {
  Split() {
    write_part(first_part, "a", 0, 2, 2, {{"key", {"text"}}});
    write_part(second_part, "b", 1, 2, 2);
    save(folder / first_shard, {{"a", full({2}, 'a')}}, {{"key", {"text"}}});
    save(folder / second_shard, {{"b", full({2}, 'b')}}, {{"key", {"later"}}});
    write_index(second_shard);
  }

  void write_part(const char* file, const char* tensor, std::uint16_t number, std::uint16_t count,
                  int tensors, Metadata metadata = {}) const {
    metadata.insert(
        {{"split.no", {number}}, {"split.count", {count}}, {"split.tensors.count", {tensors}}});
    save(folder / file, {{tensor, full({2}, tensor[0])}}, metadata);
  }

  void write_index(const std::string& home_of_b) const {
    std::ignore =
        folder.write(index_name, R"({"metadata": {"total_size": 16}, "weight_map": {"b": ")" +
                                     home_of_b + R"(", "a": ")" + first_shard + "\"}}");
  }

  [[nodiscard]] File open(const fs::path& name) const { return runtime().open(folder / name); }

  void expect_whole(const fs::path& name) const {
    SCOPED_TRACE(name);
    const File file = open(name);
    EXPECT_EQ(file.parts().size(), 2U);
    ASSERT_EQ(file.entries().size(), 2U);
    EXPECT_EQ(file.entries()[1].part, 1);
    EXPECT_THAT(values(file.at("a")), Each('a'));
    EXPECT_THAT(values(file.at("b")), Each('b'));
    EXPECT_EQ(file.metadata(), (Metadata{{"key", {"text"}}}));
  }

  Folder folder;
};

TEST_F(Split, OpensWholeFromAnyPartOrFromTheIndex) {
  for (const char* const name : {first_part, second_part, first_shard, second_shard, index_name}) {
    expect_whole(name);
  }
  fs::remove(folder / index_name);
  expect_whole(second_shard);
}

TEST_F(Split, AnIndexMayBeSavedAsOnWindows) {
  std::ignore = folder.write(index_name, "\xef\xbb\xbf\r\n" + folder.read(index_name) + "\r\n");
  expect_whole(index_name);
  expect_whole(second_shard);
}

TEST_F(Split, ConvertJoinsThePartsButReplacesNone) {
  convert(open(first_part), folder / "whole.gguf");
  EXPECT_EQ(open("whole.gguf").entries().size(), 2U);
  EXPECT_ERROR(convert(open(first_part), folder / second_part), argument, "replace the source");
}

TEST_F(Split, AMissingOrSpoiledPartIsNamed) {
  fs::remove(folder / first_part);
  EXPECT_ERROR(open(second_part), file, first_part, "is missing");
  fs::copy(folder / first_shard, folder / first_part);
  EXPECT_ERROR(open(second_part), file, first_part, "is not GGUF");
  fs::resize_file(folder / second_shard, fs::file_size(folder / second_shard) - 1);
  EXPECT_ERROR(open(index_name), file, second_shard, "cut short");
  fs::remove(folder / second_shard);
  EXPECT_ERROR(open(index_name), file, second_shard, "is missing");
  EXPECT_ERROR(open(first_shard), file, second_shard, "is missing");
  fs::remove(folder / index_name);
  EXPECT_ERROR(open(first_shard), file, second_shard, "is missing");
}

TEST_F(Split, GgufPartsMustAgreeWithTheirNamesAndWithEachOther) {
  fs::copy(folder / first_part, folder / "renamed.gguf");
  EXPECT_ERROR(open("renamed.gguf"), file, "part 1 of 2", "-00001-of-00002.gguf");
  write_part(second_part, "b", 0, 2, 2);
  EXPECT_ERROR(open(first_part), file, second_part, "is part 1 of 2", "must be part 2 of 2");
  write_part(second_part, "b", 1, 2, 3);
  EXPECT_ERROR(open(first_part), file, second_part, "with 3 tensors");
  write_part(first_part, "a", 0, 2, 3);
  EXPECT_ERROR(open(first_part), file, "hold 2 tensors", "is 3");
  save(folder / second_part, {});
  EXPECT_ERROR(open(first_part), file, second_part, "a whole model");
}

TEST_F(Split, ANameInTwoPartsIsAnError) {
  write_part(second_part, "a", 1, 2, 2);
  EXPECT_ERROR(open(second_part), file, "two tensors named 'a'", first_part);
  save(folder / second_shard, {{"a", counting({1})}, {"b", counting({1})}});
  EXPECT_ERROR(open(index_name), file, "two tensors named 'a'", first_shard, second_shard);
}

TEST_F(Split, AnIndexMustBeOneAndTellTheTruth) {
  write_index(first_shard);
  EXPECT_ERROR(open(index_name), file, "tensor 'b'", first_shard, "does not have it");
  for (const char* const other : {R"({"vocab": [1]})", R"({"weight_map": {"a": 1}})",
                                  R"({"weight_map": {"a": [["b"]]}})", R"({"weight_map": {}})"}) {
    EXPECT_ERROR(open(folder.write("other.json", other)), file, "no index of safetensors") << other;
  }
  EXPECT_ERROR(open(folder.write("deep.json", "{\"a\":" + std::string(99999, '['))), file, "nests");
  std::ignore = folder.write(index_name, "{\"weight_map\": ");
  EXPECT_ERROR(open(first_shard), file, index_name, "not valid JSON");
}

TEST_F(Split, AnIndexStaysInsideItsFolder) {
  fs::create_directory(folder / "sub");
  for (const std::string& outside : {(folder / second_shard).string(), std::string("../x"),
                                     std::string("sub/../") + second_shard, std::string(),
                                     second_shard + std::string("\\u0000x")}) {
    write_index(outside);
    EXPECT_ERROR(open(index_name), file, "not inside its folder") << outside;
  }
  fs::rename(folder / second_shard, folder / "sub/rest");
  write_index("./sub/rest");
  expect_whole(index_name);
  expect_whole(first_shard);
}

TEST_F(Split, AShardFindsTheIndexThatListsIt) {
  fs::rename(folder / second_shard, folder / "rest");
  write_index("rest");
  fs::rename(folder / index_name, folder / "m.safetensors.index.fp16.json");
  std::ignore = folder.write("a.safetensors.index.json", R"({"weight_map": {"a": "absent"}})");
  expect_whole(first_shard);
}

TEST_F(Split, LinksAsInTheHuggingFaceCacheWorkAndSoDoLinksToThose) {
  fs::create_directory(folder / "snapshot");
  const std::array names{first_part, second_part, first_shard, second_shard, index_name};
  for (std::size_t blob = 0; blob < names.size(); ++blob) {
    fs::rename(folder / names[blob], folder / std::to_string(blob));
    fs::create_symlink("../" + std::to_string(blob), folder / "snapshot" / names[blob]);
  }
  for (const char* const name : names) {
    expect_whole(fs::path("snapshot") / name);
    fs::create_symlink(fs::path("snapshot") / name, folder / "current");
    expect_whole("current");
    fs::remove(folder / "current");
  }
}

}  // namespace
}  // namespace tensoryard::test
