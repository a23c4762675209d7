// A model's parts as one file, which lends out their tensors.
#include <deque>
#include <ranges>
#include <unordered_map>

#include "io/split.hpp"
#include "runtime/errors.hpp"
#include "tensor/mapped_pages.hpp"
#include "tensor/storage.hpp"

namespace tensoryard {

using namespace internal;
namespace fs = std::filesystem;

struct File::State {
  explicit State(const fs::path& file) : path(file.string()), parts(open_parts(file)) {
    for (int index = 0; index < std::ssize(parts); ++index) {
      pages.emplace_back(parts[index].mapping.bytes());
      Header own = std::move(parts[index].header);
      header.metadata.merge(own.metadata);
      for (FileEntry& entry : own.entries) {
        entry.part = index;
      }
      if (index == 0) {
        header.entries = std::move(own.entries);
      } else {
        header.entries.append_range(own.entries | std::views::as_rvalue);
      }
    }
    for (const char* const key : {split_number_key, split_count_key, split_tensors_key}) {
      header.metadata.erase(key);
    }
    by_name.reserve(header.entries.size());
    for (const FileEntry& entry : header.entries) {
      if (const auto [known, is_new] = by_name.emplace(entry.name, &entry); !is_new) {
        refuse_twins(*known->second, entry);
      }
    }
  }

  [[noreturn]] void refuse_twins(const FileEntry& first, const FileEntry& second) const {
    fail(ErrorCode::file, "it has two tensors named '{}'{}", first.name,
         parts.size() == 1 ? ""
                           : fmt::format(", in {} and in {}", parts[first.part].path.string(),
                                         parts[second.part].path.string()));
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
  std::vector<Part> parts;                // whose headers have moved into `header`
  mutable std::deque<MappedPages> pages;  // of each part
  Header header;
  std::unordered_map<std::string_view, const FileEntry*> by_name;
};

File::File(const fs::path& path, Device host)
    : state_(in_context(path.string(), [&] { return std::make_shared<const State>(path); })),
      host_(std::move(host)) {}

FileFormat File::format() const { return state_->parts.front().format; }

std::vector<fs::path> File::parts() const {
  std::vector<fs::path> paths(state_->parts.size());
  std::ranges::transform(state_->parts, paths.begin(), &Part::path);
  return paths;
}

const Metadata& File::metadata() const { return state_->header.metadata; }
const std::vector<FileEntry>& File::entries() const { return state_->header.entries; }
bool File::contains(std::string_view name) const { return state_->by_name.contains(name); }

Tensor File::at(std::string_view name) const {
  const FileEntry& entry = *state_->look_up(state_->by_name, "tensor", name);
  if (!entry.dtype) {
    fail(ErrorCode::dtype, "{}: tensor '{}' is of {}, which is not supported", state_->path, name,
         entry.type);
  }
  state_->parts[entry.part].check_unchanged();
  const Bytes mapping = state_->parts[entry.part].mapping.bytes();
  const Bytes data = mapping.subspan(entry.bytes != 0 ? entry.offset : 0, entry.bytes);
  const bool is_aligned =
      entry.offset % alignment_of(*entry.dtype) == 0;  // safetensors need not be
  Tensor tensor =
      borrow(const_cast<std::byte*>(data.data()), is_aligned ? entry.shape : Shape{entry.bytes},
             is_aligned ? *entry.dtype : u8, host_, {.release = [keeps_mapping = state_] {}});
  storage_of(tensor).origin = Storage::Origin::mapped;
  static_cast<ForeignStorage&>(storage_of(tensor)).pages = &state_->pages[entry.part];
  if (!is_aligned) {
    evict_mapped_pages(std::exchange(tensor, from_bytes(data, entry.shape, *entry.dtype, host_)));
  }
  storage_of(tensor).read_only = true;
  return tensor;
}

void File::check_unchanged() const { std::ranges::for_each(state_->parts, &Part::check_unchanged); }

const MetadataValue& File::find(std::string_view key) const {
  return state_->look_up(metadata(), "metadata key", key);
}

void File::refuse_type(std::string_view key) const {
  fail(ErrorCode::file, "{}: the metadata '{}' is {:.60}, which does not fit the type asked for",
       state_->path, key, find(key).to_json(4));
}

}  // namespace tensoryard
