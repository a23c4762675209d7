// Opening a file: mapping it, telling its format, and lending out its tensors.
#include <boost/algorithm/string/predicate.hpp>
#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <unordered_map>

#include "io/formats.hpp"
#include "runtime/errors.hpp"
#include "tensor/storage.hpp"

namespace tensoryard {
namespace internal {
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
    return {ipc::file_mapping(path.c_str(), ipc::read_only), ipc::read_only};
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

}  // namespace internal

using namespace internal;

struct File::State {
  explicit State(const fs::path& file) : path(file.string()), region(map_file(file)) {
    const Bytes bytes(static_cast<const std::byte*>(region.get_address()), region.get_size());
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
    for (const FileEntry& entry : header.entries) {
      if (!by_name.emplace(entry.name, &entry).second) {
        fail(ErrorCode::file, "it has two tensors named '{}'", entry.name);
      }
    }
  }

  /// Refuses a name that `names` lacks.
  const auto& look_up(const auto& names, std::string_view what, std::string_view name) const {
    const auto found = names.find(name);
    if (found == names.end()) {
      std::vector<std::string_view> known;
      known.reserve(names.size());
      for (const auto& [key, value] : names) {
        known.emplace_back(key);
      }
      fail(ErrorCode::file, "{}: it has no {} '{}'; {}", path, what, name, suggestion(name, known));
    }
    return found->second;
  }

  std::string path;
  ipc::mapped_region region;
  FileFormat format = FileFormat::gguf;
  Header header;
  std::unordered_map<std::string_view, const FileEntry*> by_name;
};

File::File(const fs::path& path, Device host) : host_(std::move(host)) {
  try {
    state_ = std::make_shared<const State>(path);
  } catch (const Error& error) {
    fail(ErrorCode::file, "{}: {}", path.string(), error.what());
  }
}

FileFormat File::format() const { return state_->format; }
const Metadata& File::metadata() const { return state_->header.metadata; }
const std::vector<FileEntry>& File::entries() const { return state_->header.entries; }
bool File::contains(std::string_view name) const { return state_->by_name.contains(name); }

Tensor File::at(std::string_view name) const {
  const FileEntry& entry = *state_->look_up(state_->by_name, "tensor", name);
  if (!entry.dtype) {
    fail(ErrorCode::dtype, "{}: tensor '{}' is of {}, which is not supported", state_->path, name,
         entry.type);
  }
  std::byte* const data =
      static_cast<std::byte*>(state_->region.get_address()) + (entry.bytes != 0 ? entry.offset : 0);
  Tensor tensor;
  if (entry.offset % alignment_of(*entry.dtype) != 0) {  // which safetensors allows
    tensor =
        from_bytes({data, static_cast<std::size_t>(entry.bytes)}, entry.shape, *entry.dtype, host_);
  } else {
    tensor =
        borrow(data, entry.shape, *entry.dtype, host_, {.release = [keeps_mapping = state_] {}});
    storage_of(tensor).origin = Storage::Origin::mapped;
  }
  storage_of(tensor).read_only = true;
  return tensor;
}

const MetadataValue& File::find(std::string_view key) const {
  return state_->look_up(metadata(), "metadata key", key);
}

void File::refuse_type(std::string_view key) const {
  fail(ErrorCode::file, "{}: the metadata '{}' is {:.60}, which does not fit the type asked for",
       state_->path, key, find(key).to_json(4));
}

}  // namespace tensoryard
