// The input is a GGUF file. If it says that it is the first of two parts, the second is there.
#include "files.hpp"

namespace tensoryard::fuzz {
namespace {

constexpr const char* first_part = "m-00001-of-00002.gguf";

Metadata place(std::uint16_t number) {
  return {
      {"split.no", {number}}, {"split.count", {std::uint16_t{2}}}, {"split.tensors.count", {2}}};
}

}  // namespace

std::vector<std::string> prepare() {
  sample_file("m-00002-of-00002.gguf", {i8}, place(1));
  std::vector seeds{sample_file(first_part, {f32}, place(0)),
                    sample_file(first_part, {f16, q8_0, i32}, sample_metadata())};
  for (const Dtype dtype : all_dtypes()) {
    works([&] { seeds.push_back(sample_file(first_part, {dtype})); });
  }
  return seeds;
}

void try_input(std::string_view input) { try_file(first_part, input); }

}  // namespace tensoryard::fuzz
