#include "files.hpp"

#include <nlohmann/json.hpp>

#include "check/compare.hpp"
#include "random.hpp"

namespace tensoryard::fuzz {
namespace {

void expect_same(const File& source, const File& copy) {
  expect(copy.entries().size() == source.entries().size(), "the number of tensors has changed");
  for (const FileEntry& entry : source.entries()) {
    const Tensor tensor = copy.at(entry.name);
    expect(tensor.shape() == entry.shape, "a shape has changed");
    const std::string difference = check::first_difference(
        cast(tensor, {.dtype = f64}), cast(source.at(entry.name), {.dtype = f64}));
    expect(difference.empty(), difference);
  }
}

void expect_same_metadata(const File& source, const File& copy) {
  for (const auto& [key, value] : source.metadata()) {
    const auto found = copy.metadata().find(key);
    const bool may_change = key.starts_with("general.") || key.starts_with("tensoryard.") ||
                            source.metadata().contains("tensoryard.metadata_types");
    const bool has_nan = value.to_json().contains("nan");
    expect(may_change || has_nan || (found != copy.metadata().end() && found->second == value),
           key);
  }
}

void try_converting(const File& file) {
  const auto alignment = file.metadata().find("general.alignment");
  if (alignment != file.metadata().end() && alignment->second.to_json().size() > 5) {
    return;  // each tensor would take megabytes
  }
  if (works([&] { convert(file, "copy.safetensors"); })) {
    const File flat = runtime().open("copy.safetensors");
    expect_same(file, flat);
    if (works([&] { convert(flat, "copy.gguf"); })) {
      const File back = runtime().open("copy.gguf");
      expect_same(file, back);
      expect_same_metadata(file, back);
    }
  }
  if (works([&] { convert(file, "copy.gguf", {.dtype = q8_0}); })) {
    std::ignore = runtime().open("copy.gguf");
  }
}

}  // namespace

Metadata sample_metadata() {
  return {
      {"general.alignment", {std::uint32_t{8}}},
      {"general.architecture", {"llama"}},
      {"i", {std::int64_t{-5}}},
      {"b", {std::vector{true, false}}},
      {"f", {std::vector{0.5F, -1.0F}}},
      {"w", {std::vector<std::string>{"a", "é\n"}}},
      {"n", {std::vector<MetadataValue>{{std::vector<double>{1}}, {std::vector<std::uint8_t>{}}}}}};
}

std::string sample_file(const std::filesystem::path& path, const std::vector<Dtype>& dtypes,
                        const Metadata& metadata) {
  NamedTensors tensors;
  for (const Dtype dtype : dtypes) {
    tensors.emplace_back(
        std::string(name(dtype)) + ".weight",
        cli::random_tensor({2, info(dtype).block_length}, dtype, runtime().cpu(), 0));
  }
  save(path, tensors, metadata);
  return read_file(path);
}

void try_file(const std::filesystem::path& path, std::string_view content) {
  write_file(path, content);
  std::optional<File> file;
  if (!works([&] { file = runtime().open(path); })) {
    return;
  }
  for (const auto& [key, value] : file->metadata()) {
    expect(nlohmann::json::accept(value.to_json()), key);
  }
  for (const FileEntry& entry : file->entries()) {
    const bool is_read = works([&] { std::ignore = file->at(entry.name).to_vector<float>(); });
    expect(is_read == entry.dtype.has_value(), entry.name);
  }
  try_converting(*file);
}

}  // namespace tensoryard::fuzz
