// Safetensors: the header's length in 8 bytes, a JSON header, then the data with no gaps. A model
// in shards has an index too, which is a JSON file.
#include <boost/locale/utf.hpp>
#include <nlohmann/json.hpp>

#include "io/formats.hpp"
#include "io/json.hpp"
#include "runtime/errors.hpp"

namespace tensoryard::internal {
namespace {

using Json = nlohmann::json;
using Kind = JsonItem::Kind;

constexpr std::string_view metadata_key = "__metadata__";

/// In the order of the dtypes' codes.
constexpr std::array<std::string_view, 13> type_names{"BOOL", "U8",  "I8",      "I16",     "I32",
                                                      "U32",  "I64", "F8_E4M3", "F8_E5M2", "F16",
                                                      "BF16", "F32", "F64"};

/// Turns a header's items into entries and metadata as they come.
class HeaderBuilder {
 public:
  explicit HeaderBuilder(std::int64_t data) : data_(data) {}

  void operator()(const JsonItem& item) {
    if (item.path.empty()) {
      return;
    }
    if (item.path[0] == metadata_key) {
      take_metadata(item);
    } else if (item.path.size() > 1) {
      take_field(item);
    } else if (item.kind == Kind::end) {
      finish_entry();
    } else if (item.kind != Kind::object) {
      refuse_fields(item.path[0]);
    } else if (std::ssize(header.entries) == most_tensors) {
      fail(ErrorCode::file, "it has more than {} tensors", most_tensors);
    } else {
      header.entries.push_back({.name = item.path[0]});
      fields_ = {};
    }
  }

  Header header;

 private:
  /// What has been seen of the last entry.
  struct Fields {
    int dtypes = 0, shapes = 0, ranges = 0, offsets = 0;
    std::array<std::int64_t, 2> range{};
  };

  [[noreturn]] static void refuse_fields(const std::string& tensor) {
    fail(ErrorCode::file, "tensor '{}' must have one dtype, one shape and two data_offsets",
         tensor);
  }

  static std::int64_t size_in(const JsonItem& item) {
    if (item.kind != Kind::whole_number || item.whole_number > largest_offset) {
      fail(ErrorCode::file,
           "tensor '{}' has an extent or offset that is no whole number from 0 to 2^61",
           item.path[0]);
    }
    return static_cast<std::int64_t>(item.whole_number);
  }

  /// The format has only strings, but some writers leave numbers as they are.
  void take_metadata(const JsonItem& item) {
    if (item.kind == Kind::array || (item.kind == Kind::object && item.path.size() > 1)) {
      fail(ErrorCode::file, "its metadata '{}' is a list or a map; the format allows only text",
           item.path.back());
    }
    if (item.path.size() == 2) {
      header.metadata[item.path[1]] = {item.kind == Kind::whole_number
                                           ? std::to_string(item.whole_number)
                                           : std::string(item.text)};
    }
    if (std::ssize(header.metadata) > most_keys) {
      fail(ErrorCode::file, "it has more than {} metadata keys", most_keys);
    }
  }

  void take_field(const JsonItem& item) {
    FileEntry& entry = header.entries.back();
    const std::string_view field = item.path[1];
    const bool is_shape = field == "shape";
    if (item.kind == Kind::end || !(is_shape || field == "dtype" || field == "data_offsets")) {
      return;
    }
    if (field == "dtype" && item.kind == Kind::text) {
      check_name_length(item.text.size());
      entry.type = item.text;
      ++fields_.dtypes;
    } else if (field == "dtype" || (item.path.size() == 2 && item.kind != Kind::array)) {
      refuse_fields(entry.name);
    } else if (item.path.size() == 2) {
      ++(is_shape ? fields_.shapes : fields_.ranges);
    } else if (!is_shape) {
      fields_.range[fields_.offsets++ % 2] = size_in(item);
    } else if (entry.shape.rank() < Shape::max_rank) {
      entry.shape.push_back(size_in(item));
    } else {
      fail(ErrorCode::file, "tensor '{}' has more than {} axes", entry.name, Shape::max_rank);
    }
  }

  void finish_entry() {
    FileEntry& entry = header.entries.back();
    if (fields_.dtypes != 1 || fields_.shapes != 1 || fields_.ranges != 1 || fields_.offsets != 2) {
      refuse_fields(entry.name);
    }
    entry.offset = data_ + fields_.range[0];
    entry.bytes = fields_.range[1] - fields_.range[0];
    if (const auto* const known = std::ranges::find(type_names, entry.type);
        known != type_names.end()) {
      entry.dtype = static_cast<Dtype>(known - type_names.begin());
      entry.type = name(*entry.dtype);
    }
    const std::int64_t needed = size_of_entry(entry);
    if (entry.bytes < 0 || (entry.dtype && entry.bytes != needed)) {
      fail(ErrorCode::file,
           "tensor '{}' is {}{}, which does not take the {} bytes between its offsets", entry.name,
           entry.type, entry.shape, entry.bytes);
    }
  }

  std::int64_t data_;
  Fields fields_;
};

/// Spaces may come first, and a byte order mark.
bool starts_an_object(Bytes json) {
  const std::string_view start = as_text(json).substr(0, 1024);
  const std::size_t first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return first != std::string_view::npos && start[first] == '{';
}

/// JSON could hold other bytes only by changing them.
template <class T>
bool is_utf8(const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    for (auto next = value.begin(); next != value.end();) {
      if (boost::locale::utf::utf_traits<char>::decode(next, value.end()) > 0x10ffff) {
        return false;
      }
    }
  } else if constexpr (std::is_same_v<T, MetadataValue>) {
    return std::visit([](const auto& inner) { return is_utf8(inner); }, value.value);
  } else if constexpr (std::ranges::range<T>) {
    return std::ranges::all_of(value, is_utf8<typename T::value_type>);
  }
  return true;
}

void check_utf8(const auto& value, std::string_view what, std::string_view name) {
  if (!is_utf8(value)) {
    fail(ErrorCode::argument, "{} '{}' has bytes that are not UTF-8, which only GGUF can hold",
         what, name);
  }
}

[[noreturn]] void refuse_other_json() {
  fail(ErrorCode::file,
       "it is JSON, but no index of safetensors: that has a weight_map from tensors to files");
}

}  // namespace

bool looks_like_safetensors(Bytes file) {
  return file.size() > 8 && starts_an_object(file.subspan(8)) &&
         sdk::load<std::uint64_t>(file.data()) >> 40 == 0;
}

Header read_safetensors(Bytes file) {
  const auto length = sdk::load<std::uint64_t>(file.data());
  if (length > largest_json) {
    fail(ErrorCode::file, "its header claims {} bytes; the limit is {}", length, largest_json);
  }
  if (length > file.size() - 8) {
    fail(ErrorCode::file, "it ends inside its header, which needs {} bytes; the file has {}",
         length + 8, file.size());
  }
  HeaderBuilder builder(static_cast<std::int64_t>(length) + 8);
  walk_json(as_text(file.subspan(8, length)), std::ref(builder));
  return std::move(builder.header);
}

EncodedHeader encode_safetensors(const std::vector<FileEntry>& entries, const Metadata& metadata) {
  Json header = Json::object();
  for (const auto& [key, value] : metadata) {
    check_utf8(key, "the key", key);
    check_utf8(value, "the metadata", key);
    const std::optional<std::string> text = value.as<std::string>();
    header[metadata_key][key] = text ? *text : value.to_json();
  }
  std::int64_t offset = 0;
  for (const FileEntry& entry : entries) {
    if (!entry.dtype || is_quantized(*entry.dtype)) {
      fail(ErrorCode::dtype,
           "'{}' is {}{}; safetensors has no block formats, so dequantize it or use GGUF",
           entry.name, entry.type, entry.shape);
    }
    if (entry.name == metadata_key) {
      fail(ErrorCode::argument, "safetensors keeps the name '{}' for itself", entry.name);
    }
    check_utf8(entry.name, "the name", entry.name);
    const std::int64_t end = offset + entry.bytes;
    header[entry.name] = {{"dtype", type_names[static_cast<std::size_t>(*entry.dtype)]},
                          {"shape", std::vector(entry.shape.begin(), entry.shape.end())},
                          {"data_offsets", {std::exchange(offset, end), end}}};
  }
  std::string bytes(8, '\0');
  bytes += header.dump();
  bytes.resize(sdk::round_up(bytes.size(), 8), ' ');
  sdk::store(bytes.data(), std::uint64_t{bytes.size() - 8});
  return {std::move(bytes), 1};
}

bool looks_like_index(Bytes file) {
  return starts_an_object(file) && !as_text(file).substr(0, 1024).contains('\0');
}

ShardIndex read_index(Bytes file) {
  if (file.size() > largest_json) {
    fail(ErrorCode::file, "it has {} bytes of JSON; the limit is {}", file.size(), largest_json);
  }
  ShardIndex index;
  walk_json(as_text(file), [&](const JsonItem& item) {
    if (item.path.empty() || item.path[0] != "weight_map" || item.kind == Kind::end) {
      return;
    }
    if (item.kind != (item.path.size() == 1 ? Kind::object : Kind::text)) {
      refuse_other_json();
    }
    if (item.kind == Kind::text) {
      check_name_length(item.text.size());
      index.insert_or_assign(index.end(), item.path[1], item.text);
    }
    if (std::ssize(index) > most_tensors) {
      fail(ErrorCode::file, "it has more than {} tensors", most_tensors);
    }
  });
  if (index.empty()) {
    refuse_other_json();
  }
  return index;
}

}  // namespace tensoryard::internal
