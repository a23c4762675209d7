// What a fuzz target defines, and what all of them share. A target runs in an empty folder.
#pragma once

#include <tensoryard/tensoryard.hpp>

namespace tensoryard::fuzz {

/// Makes the files that the target needs beside its input, and gives inputs to start from.
std::vector<std::string> prepare();
void try_input(std::string_view input);

/// Only tensors of up to this many elements are computed on. Larger ones may still be described.
inline constexpr std::int64_t most_elements = 1 << 14;
bool is_small(const Shape& shape);

/// Has the CPU plugin alone, on one thread.
const Runtime& runtime();

/// Aborts unless `holds`, which libFuzzer reports as a finding.
void expect(bool holds, std::string_view otherwise);

/// Expects one short line of text that cannot steer a terminal.
void expect_plain(std::string_view message);

/// Kernels differ in the scratch that they take, so one may fail like this where another works.
inline bool lacks_memory(std::string_view message) { return message.contains("cannot allocate"); }

/// Whether `attempt` ends with no exception. Any that it throws must be an Error with a plain text.
bool works(const std::function<void()>& attempt);

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace tensoryard::fuzz
