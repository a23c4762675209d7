// The functions that libFuzzer calls.
#include <fmt/format.h>

#include <cmath>
#include <fstream>
#include <sstream>

#include "target.hpp"

namespace tensoryard::fuzz {

bool is_small(const Shape& shape) {
  double count = 1;
  for (const std::int64_t extent : shape) {
    count *= extent != 0 ? std::abs(static_cast<double>(extent)) : 1;
  }
  // An op may take scratch for each row of an empty tensor, unless that cannot be had at all.
  return count <= most_elements || (count >= 0x1p40 && std::ranges::count(shape, 0) > 0);
}

const Runtime& runtime() {
  static const Runtime shared(
      Config{.disable = {"cuda", "vulkan"}, .threads = 1, .log = LogLevel::off});
  return shared;
}

void expect(bool holds, std::string_view otherwise) {
  if (!holds) {
    fmt::print(stderr, "finding: {}\n", printable(otherwise));
    std::abort();
  }
}

void expect_plain(std::string_view message) {
  expect(!message.empty() && message.size() < (1U << 20) && printable(message) == message, message);
}

bool works(const std::function<void()>& attempt) {
  try {
    attempt();
    return true;
  } catch (const Error& error) {
    expect_plain(error.what());
    return false;
  }
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

void write_file(const std::filesystem::path& path, std::string_view content) {
  std::ofstream(path, std::ios::binary) << content;
}

}  // namespace tensoryard::fuzz

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter): libFuzzer's names

/// If the last argument is a folder, it is the corpus, and gets the seeds.
extern "C" TY_API int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace tensoryard::fuzz;
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  const std::vector<std::string> seeds = prepare();
  for (std::size_t index = 0; index < seeds.size() && is_directory(corpus); ++index) {
    write_file(corpus / fmt::format("seed-{}", index), seeds[index]);
  }
  return 0;
}

extern "C" TY_API int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  tensoryard::fuzz::try_input({reinterpret_cast<const char*>(data), size});
  return 0;
}

// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
