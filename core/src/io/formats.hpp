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

/// A header to write, from entries that have their size and a dtype that some format holds. Each
/// tensor's data follows in order, padded to a multiple of `alignment`.
struct EncodedHeader {
  std::string bytes;
  std::int64_t alignment;
};

// Limits far above any real file's, so that a corrupt header is refused at once. docs/files.md
// lists them.
inline constexpr std::int64_t most_tensors = 1 << 20;
inline constexpr std::int64_t most_keys = 1 << 16;
inline constexpr std::int64_t most_items = 1 << 24;  // in all of a header's arrays, or in its JSON
inline constexpr std::uint64_t longest_name = (1 << 16) - 1;  // GGUF's own limit on a key
inline constexpr std::uint64_t largest_gguf_header = 1 << 28;
inline constexpr std::uint64_t largest_json = 100'000'000;  // safetensors' own limit
inline constexpr std::int64_t largest_offset = std::int64_t{1} << 61;
inline constexpr int deepest_array = 8;
inline constexpr int deepest_json = 16;

inline void check_name_length(std::uint64_t bytes) {
  if (bytes > longest_name) {
    fail(ErrorCode::file, "it has a name or key of {} bytes; the limit is {}", bytes, longest_name);
  }
}

/// The system would take the part before a zero byte for the whole path.
inline void check_path(const std::filesystem::path& path) {
  if (path.native().contains('\0')) {
    fail(ErrorCode::argument, "a path cannot hold a zero byte");
  }
}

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

/// The size of a tensor that a header describes; 0 if its type is unknown. Errors name the tensor.
std::int64_t size_of_entry(const FileEntry& entry);

/// Puts `context`, such as a path, before the text of any Error that `work` throws.
auto in_context(std::string_view context, auto work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", context, error.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::out_of_memory, "{}: the host is out of memory", context);
  }
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace tensoryard::internal
