// Finding the parts of a model from any one of them, or from their index.
#pragma once

#include "io/part.hpp"

namespace tensoryard::internal {

// In each part of a split GGUF.
inline constexpr const char* split_number_key = "split.no";  // from 0
inline constexpr const char* split_count_key = "split.count";
inline constexpr const char* split_tensors_key = "split.tensors.count";  // in all parts

/// At least one, in order, all of one format. An error names the file at fault, unless that is
/// `path`.
std::vector<Part> open_parts(const std::filesystem::path& path);

}  // namespace tensoryard::internal
