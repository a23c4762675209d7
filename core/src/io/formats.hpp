// The two file formats. Readers give a header's contents; the writer adds the data to a header.
#pragma once

#include <tensoryard/file.hpp>

#include "runtime/errors.hpp"

namespace tensoryard::internal {

using Bytes = std::span<const std::byte>;

/// A value's type number in GGUF is its place in this list. Arrays have no element type of their
/// own.
using MetadataTypes =
    sdk::Types<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t, std::int32_t,
               float, bool, std::string, MetadataValue, std::uint64_t, std::int64_t, double>;

struct Header {
  Metadata metadata;
  std::vector<FileEntry> entries;
};

/// A header to write, from entries that have a dtype and their size. Each tensor's data follows in
/// order, padded to a multiple of `alignment`.
struct EncodedHeader {
  std::string bytes;
  std::int64_t alignment;
};

// Limits far above any real file's, so that a corrupt header is refused at once.
inline constexpr std::int64_t most_tensors = 1 << 20;
inline constexpr std::int64_t most_keys = 1 << 16;
inline constexpr int deepest_nesting = 8;

bool looks_like_gguf(Bytes file);
Header read_gguf(Bytes file);
bool gguf_holds(Dtype dtype);
EncodedHeader encode_gguf(const std::vector<FileEntry>& entries, const Metadata& metadata);

bool looks_like_safetensors(Bytes file);
Header read_safetensors(Bytes file);
EncodedHeader encode_safetensors(const std::vector<FileEntry>& entries, const Metadata& metadata);

/// From a tensor's name to that of the shard that holds it.
using ShardIndex = std::map<std::string, std::string>;

bool looks_like_index(Bytes file);
ShardIndex read_index(Bytes file);

/// The size of a tensor that a header describes. Errors name the tensor.
std::int64_t size_of_entry(const FileEntry& entry, Dtype dtype);

/// Puts `context`, such as a path, before the text of any Error that `work` throws.
auto in_context(std::string_view context, auto work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", context, error.what());
  }
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace tensoryard::internal
