// The input is a safetensors file or an index of shards. One that starts with a mark is a header, a
// zero byte and the data: it gets the header's length, which few mutations would keep right.
#include "files.hpp"

namespace tensoryard::fuzz {
namespace {

constexpr char mark = '+';

std::string marked(const std::string& file) {
  return (mark + file.substr(8)).insert(1 + sdk::load<std::uint64_t>(file.data()), 1, '\0');
}

}  // namespace

std::vector<std::string> prepare() {
  sample_file("typed.gguf", {f32}, sample_metadata());
  convert(runtime().open("typed.gguf"), "typed.safetensors");
  return {
      sample_file("a.safetensors", {f32, u8}, {{"format", {"pt"}}}),
      marked(sample_file("b.safetensors", {bf16, boolean, f8_e4m3, i64})),
      marked(read_file("typed.safetensors")),
      R"(+{"__metadata__":null,"e":{"dtype":"F4","shape":[0],"data_offsets":[0,0]}})",
      R"({"metadata":{"n":8},"weight_map":{"u8.weight":"a.safetensors","i64.weight":"./b.safetensors"}})"};
}

void try_input(std::string_view input) {
  std::string content(input);
  if (input.starts_with(mark)) {
    const std::size_t end = std::min(input.find('\0'), input.size());
    content.erase(end, 1).replace(0, 1, 8, '\0');
    sdk::store(content.data(), std::uint64_t{end - 1});
  }
  try_file("input", content);
}

}  // namespace tensoryard::fuzz
