#include "io/part.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/interprocess/file_mapping.hpp>

#include "runtime/errors.hpp"
#include "tensor/storage.hpp"

namespace tensoryard::internal {
namespace {

namespace fs = std::filesystem;
namespace ipc = boost::interprocess;

/// What people get in place of a model, by how it starts.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> other_formats{{
    {"version https://git-lfs", "a Git LFS pointer, not the model; run `git lfs pull`"},
    {"PK\x03\x04", "a PyTorch pickle or another zip archive; convert it to safetensors"},
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"lmgg", "in an old GGML format; convert it to GGUF"},
    {"fmgg", "in an old GGML format; convert it to GGUF"},
    {"tjgg", "in an old GGML format; convert it to GGUF"},
    {"\xff\xfe", "text saved as UTF-16; an index of shards must be UTF-8"},
    {"\xfe\xff", "text saved as UTF-16; an index of shards must be UTF-8"},
}};

[[noreturn]] void refuse_other_format(Bytes file) {
  const std::string_view start = as_text(file).substr(0, 1024);
  for (const auto& [mark, what] : other_formats) {
    if (start.starts_with(mark)) {
      fail(ErrorCode::file, "it is {}", what);
    }
  }
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    fail(ErrorCode::file, "it is a PyTorch pickle; convert it to safetensors");
  }
  if (boost::icontains(start, "<html") || boost::icontains(start, "<!doctype html")) {
    fail(ErrorCode::file, "it is an HTML page, not the model; the download probably went wrong");
  }
  if (start.find_first_not_of('\0') == std::string_view::npos) {
    fail(ErrorCode::file, "it starts with nothing but zeros; the download may not have finished");
  }
  fail(ErrorCode::file, "it is neither GGUF, safetensors nor an index; it starts with '{}'",
       start.substr(0, 32));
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

std::int64_t size_of_entry(const FileEntry& entry) {
  try {
    const std::int64_t bytes = checked_bytes(entry.shape, entry.dtype.value_or(u8));
    return entry.dtype ? bytes : 0;
  } catch (const Error& error) {
    fail(ErrorCode::file, "tensor '{}': {}", entry.name, error.what());
  }
}

Mapping::Mapping(const fs::path& path) {
  check_path(path);
  if (stat(path.c_str(), &status_) != 0) {
    fail(ErrorCode::file, "{}", std::generic_category().message(errno));
  }
  if (!S_ISREG(status_.st_mode)) {
    fail(ErrorCode::file, "it is {}",
         S_ISDIR(status_.st_mode) ? "a directory; name the model's file, or its index"
                                  : "a pipe or another special file, which cannot be mapped");
  }
  if (status_.st_size == 0) {
    fail(ErrorCode::file, "the file is empty");
  }
  try {
    region_ = {ipc::file_mapping(path.c_str(), ipc::read_only), ipc::read_private};
  } catch (const ipc::interprocess_exception& exception) {
    fail(ErrorCode::file, "cannot map it: {}", exception.what());
  }
}

bool Mapping::has_changed(const fs::path& path) const {
  const auto version = [](const struct stat& status) {
    return std::tuple(status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  };
  struct stat now{};
  return stat(path.c_str(), &now) == 0 && now.st_dev == status_.st_dev &&
         now.st_ino == status_.st_ino && version(now) != version(status_);
}

void Part::check_unchanged() const {
  if (mapping.has_changed(path)) {
    fail(ErrorCode::file, "{} has been written to since it was opened; open it again",
         path.string());
  }
}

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
  if (!std::ranges::is_sorted(header.entries, {}, &FileEntry::offset)) {
    std::ranges::stable_sort(header.entries, {}, &FileEntry::offset);
  }
  check_extents(header.entries, std::ssize(bytes));
}

}  // namespace tensoryard::internal
