#include "io/part.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/interprocess/file_mapping.hpp>

#include "runtime/errors.hpp"
#include "tensor/storage.hpp"

namespace tensoryard::internal {
namespace {

namespace fs = std::filesystem;
namespace ipc = boost::interprocess;

ipc::mapped_region map_file(const fs::path& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error) {
    fail(ErrorCode::file, "{}", error.message());
  }
  if (size == 0) {
    fail(ErrorCode::file, "the file is empty");
  }
  try {
    return {ipc::file_mapping(path.c_str(), ipc::read_only), ipc::read_private};
  } catch (const ipc::interprocess_exception& exception) {
    fail(ErrorCode::file, "cannot map it: {}", exception.what());
  }
}

/// Names what people get in place of a model.
[[noreturn]] void refuse_other_format(Bytes file) {
  std::string_view start = as_text(file).substr(0, 1024);
  if (start.starts_with("version https://git-lfs")) {
    fail(ErrorCode::file, "it is a Git LFS pointer, not the model; run `git lfs pull`");
  }
  if (start.starts_with("PK\x03\x04") ||
      (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)) {
    fail(ErrorCode::file,
         "it is a PyTorch pickle or another zip archive; convert it to safetensors");
  }
  if (boost::icontains(start, "<html") || boost::icontains(start, "<!doctype html")) {
    fail(ErrorCode::file, "it is an HTML page, not the model; the download probably went wrong");
  }
  fail(ErrorCode::file, "it is neither GGUF nor safetensors");
}

void check_extents(const std::vector<FileEntry>& entries, std::int64_t file_size) {
  const FileEntry* previous = nullptr;
  for (const FileEntry& entry : entries) {
    if (entry.bytes == 0) {
      continue;
    }
    if (entry.offset + entry.bytes > file_size) {
      fail(ErrorCode::file, "it is cut short: tensor '{}' needs a file of {} bytes, but it has {}",
           entry.name, entry.offset + entry.bytes, file_size);
    }
    if (previous != nullptr && previous->offset + previous->bytes > entry.offset) {
      fail(ErrorCode::file, "the data of tensors '{}' and '{}' overlap", previous->name,
           entry.name);
    }
    previous = &entry;
  }
}

}  // namespace

std::int64_t size_of_entry(const FileEntry& entry, Dtype dtype) {
  try {
    return checked_bytes(entry.shape, dtype);
  } catch (const Error& error) {
    fail(ErrorCode::file, "tensor '{}': {}", entry.name, error.what());
  }
}

Mapping::Mapping(const fs::path& path) : region_(map_file(path)) {}

Part::Part(fs::path file, Mapping mapped) : path(std::move(file)), mapping(std::move(mapped)) {
  const Bytes bytes = mapping.bytes();
  if (looks_like_gguf(bytes)) {
    header = read_gguf(bytes);
  } else if (looks_like_safetensors(bytes)) {
    format = FileFormat::safetensors;
    header = read_safetensors(bytes);
  } else {
    refuse_other_format(bytes);
  }
  std::ranges::stable_sort(header.entries, {}, &FileEntry::offset);
  check_extents(header.entries, std::ssize(bytes));
}

}  // namespace tensoryard::internal
