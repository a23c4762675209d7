// A GGUF part says in its metadata which one it is. A safetensors shard shows it only by its name.
// Both kinds of name hold a mark such as -00002-of-00005.
#include "io/split.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <set>

#include "runtime/errors.hpp"

namespace tensoryard::internal {
namespace {

namespace fs = std::filesystem;
using Parts = std::vector<Part>;

/// A path whose name holds the mark.
struct Numbered {
  static std::optional<Numbered> from(const fs::path& path) {
    constexpr const char* digits = "0123456789";
    const std::string name = path.filename().string();
    const std::size_t of = std::min(name.rfind("-of-"), name.rfind("-OF-"));
    if (of == std::string::npos || of == 0) {
      return std::nullopt;
    }
    const std::size_t first = name.find_last_not_of(digits, of - 1) + 1;
    const std::size_t last = std::min(name.find_first_not_of(digits, of + 4), name.size());
    const auto is_number = [](std::size_t width) { return width >= 3 && width <= 9; };
    if (!is_number(of - first) || !is_number(last - of - 4)) {
      return std::nullopt;
    }
    return Numbered{path, first, of - first, std::stoi(name.substr(first)),
                    std::stoi(name.substr(of + 4))};
  }

  [[nodiscard]] fs::path sibling(int other) const {
    return path.parent_path() /
           path.filename().string().replace(first, width, fmt::format("{:0{}}", other, width));
  }

  fs::path path;
  std::size_t first, width;  // of the number, in the name
  int number, count;
};

/// The first path that `suits`, among `path` and where its symbolic links lead, one link at a time.
/// In the Hugging Face cache only the links have names, and an app may link to one of those.
fs::path along_links(const fs::path& path, auto suits) {
  std::error_code is_no_link;
  fs::path step = path;
  for (int links = 0; links < 40 && !is_no_link; ++links) {
    if (suits(step)) {
      return step;
    }
    step = step.parent_path() / fs::read_symlink(step, is_no_link);
  }
  return path;
}

std::optional<Numbered> numbered_name_of(const fs::path& path) {
  return Numbered::from(along_links(path, Numbered::from));
}

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

Part open_part(const fs::path& path, FileFormat format) {
  if (!is_there(path)) {
    fail(ErrorCode::file, "its part {} is missing", path.string());
  }
  Part part = in_context("its part " + path.string(), [&] { return Part(path, Mapping(path)); });
  if (part.format != format) {
    fail(ErrorCode::file, "its part {} is not {}", path.string(),
         format == FileFormat::gguf ? "GGUF" : "safetensors");
  }
  return part;
}

/// What a GGUF file says of the split that it is in.
struct Place {
  explicit Place(const Metadata& metadata) {
    const auto read = [&](const char* key) -> std::int64_t {
      const auto found = metadata.find(key);
      return found != metadata.end() ? found->second.as<int>().value_or(-1) : -1;
    };
    number = read(split_number_key) + 1;
    count = read(split_count_key);
    tensors = read(split_tensors_key);
  }

  [[nodiscard]] std::string text() const {
    return count > 1
               ? fmt::format("part {} of {}, of a model with {} tensors", number, count, tensors)
               : "a whole model";
  }
  friend bool operator==(const Place&, const Place&) = default;

  std::int64_t number, count, tensors;
};

Parts open_split_gguf(const fs::path& path, Place place) {
  const std::optional<Numbered> name = numbered_name_of(path);
  if (!name || name->count != place.count || name->number != place.number || place.number < 1 ||
      place.number > place.count) {
    fail(ErrorCode::file,
         "it says that it is part {0} of {1}; the others are found by name, so its own must end "
         "in -{0:05}-of-{1:05}.gguf",
         place.number, place.count);
  }
  Parts parts;
  std::int64_t tensors = 0;
  for (int number = 1; number <= name->count; ++number) {
    const Part& part = parts.emplace_back(open_part(name->sibling(number), FileFormat::gguf));
    place.number = number;
    if (const Place said(part.header.metadata); said != place) {
      fail(ErrorCode::file, "its part {} says that it is {}; it must be {}", part.path.string(),
           said.text(), place.text());
    }
    tensors += std::ssize(part.header.entries);
  }
  if (place.tensors >= 0 && tensors != place.tensors) {
    fail(ErrorCode::file, "its parts hold {} tensors, but {} is {}", tensors, split_tensors_key,
         place.tensors);
  }
  return parts;
}

/// Files that an index names may be links to anywhere, but their names stay inside its folder.
fs::path inside_folder(const std::string& shard) {
  const fs::path name(shard);
  if (shard.empty() || shard.contains('\0') || name.is_absolute() ||
      std::ranges::contains(name, "..")) {
    fail(ErrorCode::file, "the index names the shard '{}', which is not inside its folder", shard);
  }
  return name.lexically_normal();
}

Parts open_indexed(const fs::path& path, const ShardIndex& index) {
  std::map<fs::path, std::set<std::string_view>> tensors_in;
  for (const auto& [tensor, shard] : index) {
    tensors_in[inside_folder(shard)].insert(tensor);
  }
  const fs::path folder = along_links(path, [&](const fs::path& step) {
                            return is_there(step.parent_path() / tensors_in.begin()->first);
                          }).parent_path();
  Parts parts;
  for (auto& [shard, unseen] : tensors_in) {
    const Part& part = parts.emplace_back(open_part(folder / shard, FileFormat::safetensors));
    for (const FileEntry& entry : part.header.entries) {
      unseen.erase(entry.name);
    }
    if (!unseen.empty()) {
      fail(ErrorCode::file, "the index puts tensor '{}' in {}, which does not have it",
           *unseen.begin(), part.path.string());
    }
  }
  return parts;
}

/// Writers differ in how they name an index, and a folder may hold several.
std::set<fs::path> indexes_in(const fs::path& folder) {
  std::set<fs::path> found;
  std::error_code ignored;
  for (fs::directory_iterator file(folder.empty() ? "." : folder, ignored); file != end(file);
       file.increment(ignored)) {
    const std::string name = file->path().filename().string();
    if (boost::icontains(name, ".safetensors.index") && boost::iends_with(name, ".json") &&
        !name.starts_with('.')) {
      found.insert(folder / name);
    }
  }
  return found;
}

Parts open_shards(const Numbered& name) {
  for (const fs::path& path : indexes_in(name.path.parent_path())) {
    const ShardIndex index =
        in_context("its index " + path.string(), [&] { return read_index(Mapping(path).bytes()); });
    if (std::ranges::contains(index | std::views::values, name.path.filename().string())) {
      return open_indexed(path, index);
    }
  }
  if (name.number > name.count) {
    fail(ErrorCode::file, "its name says that it is part {} of only {}", name.number, name.count);
  }
  Parts parts;  // some writers number them from 0, yet still up to the count
  for (int number = is_there(name.sibling(0)) ? 0 : 1; number <= name.count; ++number) {
    parts.push_back(open_part(name.sibling(number), FileFormat::safetensors));
  }
  return parts;
}

}  // namespace

Parts open_parts(const fs::path& path) {
  Mapping mapping(path);
  if (looks_like_index(mapping.bytes())) {
    return open_indexed(path, read_index(mapping.bytes()));
  }
  Parts whole;
  const Part& given = whole.emplace_back(path, std::move(mapping));
  if (given.format == FileFormat::gguf) {
    const Place place(given.header.metadata);
    return place.count > 1 ? open_split_gguf(path, place) : std::move(whole);
  }
  const std::optional<Numbered> name = numbered_name_of(path);
  return name ? open_shards(*name) : std::move(whole);
}

}  // namespace tensoryard::internal
