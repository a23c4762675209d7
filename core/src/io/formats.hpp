// The two file formats. Readers give a header's contents; the writer adds the data to a header.
#pragma once

#include <tensoryard/file.hpp>

namespace tensoryard::internal {

using Bytes = std::span<const std::byte>;

struct Header {
  Metadata metadata;
  std::vector<FileEntry> entries;
};

/// A header to write. Each tensor's data follows in order, padded to a multiple of `alignment`.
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
EncodedHeader encode_gguf(const NamedTensors& tensors, const Metadata& metadata);

bool looks_like_safetensors(Bytes file);
Header read_safetensors(Bytes file);
EncodedHeader encode_safetensors(const NamedTensors& tensors, const Metadata& metadata);

/// The size of a tensor that a header describes. Errors name the tensor.
std::int64_t size_of_entry(const FileEntry& entry, Dtype dtype);

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace tensoryard::internal
