// Laying out a file in either format.
#pragma once

#include "io/formats.hpp"

namespace tensoryard::internal {

/// By the extension.
FileFormat format_to_write(const std::filesystem::path& path);

FileEntry entry_to_write(std::string name, Dtype dtype, const Shape& shape);

/// Takes the next piece of a tensor's data: contiguous, not packed, and on the host.
using Append = std::function<void(const Tensor& piece)>;

/// Calls supply(name, append) for each entry, once all that can be refused beforehand has been.
void write_file(const std::filesystem::path& path, std::vector<FileEntry> entries,
                const Metadata& metadata,
                const std::function<void(const std::string& name, const Append&)>& supply);

}  // namespace tensoryard::internal
