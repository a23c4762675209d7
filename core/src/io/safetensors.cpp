// Safetensors: the header's length in 8 bytes, a JSON header, then the data with no gaps. A model
// in shards has an index too, which is a JSON file.
#include <nlohmann/json.hpp>

#include "io/formats.hpp"
#include "runtime/errors.hpp"

namespace tensoryard::internal {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t largest_header = 100'000'000;  // the format's own limit
constexpr std::string_view metadata_key = "__metadata__";

/// In the order of the dtypes' codes.
constexpr std::array<std::string_view, 13> type_names{"BOOL", "U8",  "I8",      "I16",     "I32",
                                                      "U32",  "I64", "F8_E4M3", "F8_E5M2", "F16",
                                                      "BF16", "F32", "F64"};

std::int64_t size_in(const Json& number, const std::string& tensor) {
  if (!number.is_number_unsigned() || number > std::int64_t{1} << 61) {
    fail(ErrorCode::file,
         "tensor '{}' has an extent or offset that is no whole number from 0 to 2^61", tensor);
  }
  return number.get<std::int64_t>();
}

FileEntry read_entry(const std::string& tensor, const Json& fields, std::int64_t data) {
  const auto has = [&](const char* key, Json::value_t type) {
    return fields.contains(key) && fields[key].type() == type;
  };
  if (!has("dtype", Json::value_t::string) || !has("shape", Json::value_t::array) ||
      !has("data_offsets", Json::value_t::array) || fields["data_offsets"].size() != 2) {
    fail(ErrorCode::file, "tensor '{}' lacks its dtype, shape or two data_offsets", tensor);
  }
  if (fields["shape"].size() > Shape::max_rank) {
    fail(ErrorCode::file, "tensor '{}' has {} axes; the limit is {}", tensor,
         fields["shape"].size(), Shape::max_rank);
  }
  FileEntry entry{.name = tensor, .type = fields["dtype"].get<std::string>()};
  for (const Json& extent : fields["shape"]) {
    entry.shape.push_back(size_in(extent, tensor));
  }
  entry.offset = data + size_in(fields["data_offsets"][0], tensor);
  entry.bytes = data + size_in(fields["data_offsets"][1], tensor) - entry.offset;
  if (const auto* const known = std::ranges::find(type_names, entry.type);
      known != type_names.end()) {
    entry.dtype = static_cast<Dtype>(known - type_names.begin());
    entry.type = name(*entry.dtype);
  }
  if (entry.bytes < 0 || (entry.dtype && entry.bytes != size_of_entry(entry, *entry.dtype))) {
    fail(ErrorCode::file,
         "tensor '{}' is {}{}, which does not take the {} bytes between its offsets", tensor,
         entry.type, entry.shape, entry.bytes);
  }
  return entry;
}

/// Turns each member of the header into an entry as soon as it is parsed, and drops its JSON. It
/// also refuses what would make that JSON large.
class HeaderBuilder {
 public:
  explicit HeaderBuilder(std::int64_t data) : data_(data) {}

  bool operator()(int depth, Json::parse_event_t event, const Json& parsed) {
    using enum Json::parse_event_t;
    if (depth > deepest_nesting || ++events_ > 4 * most_keys ||
        std::ssize(header.entries) > most_tensors) {
      fail(ErrorCode::file,
           "its header is past a limit: {} tensors, {} metadata keys, or {} levels of nesting",
           most_tensors, most_keys, deepest_nesting);
    }
    if (depth != 1 || event == object_start || event == array_start) {
      return true;
    }
    if (event == key) {
      name_ = parsed.get<std::string>();
      events_ = 0;
      return true;
    }
    if (name_ != metadata_key) {
      header.entries.push_back(read_entry(name_, parsed, data_));
    } else if (parsed.is_object()) {
      for (const auto& [name, text] : parsed.items()) {
        header.metadata[name] = {text.is_string() ? text.get<std::string>() : text.dump()};
      }
    }
    return false;
  }

  Header header;

 private:
  std::int64_t data_;
  std::string name_;
  std::int64_t events_ = 0;  // within the member `name_`
};

}  // namespace

bool looks_like_safetensors(Bytes file) {
  return file.size() > 8 && file[8] == std::byte{'{'} &&
         sdk::load<std::uint64_t>(file.data()) >> 40 == 0;
}

Header read_safetensors(Bytes file) {
  const auto length = sdk::load<std::uint64_t>(file.data());
  if (length > largest_header) {
    fail(ErrorCode::file, "its header claims {} bytes; the limit is {}", length, largest_header);
  }
  if (length > file.size() - 8) {
    fail(ErrorCode::file, "it ends inside its header, which needs {} bytes; the file has {}",
         length + 8, file.size());
  }
  HeaderBuilder builder(static_cast<std::int64_t>(length) + 8);
  try {
    [[maybe_unused]] const Json emptied =
        Json::parse(as_text(file.subspan(8, length)), std::ref(builder));
  } catch (const Json::exception& error) {
    fail(ErrorCode::file, "its header is not valid JSON: {}", error.what());
  }
  return std::move(builder.header);
}

EncodedHeader encode_safetensors(const std::vector<FileEntry>& entries, const Metadata& metadata) {
  Json header = Json::object();
  for (const auto& [key, value] : metadata) {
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
    const std::int64_t end = offset + entry.bytes;
    header[entry.name] = {{"dtype", type_names[static_cast<std::size_t>(*entry.dtype)]},
                          {"shape", std::vector(entry.shape.begin(), entry.shape.end())},
                          {"data_offsets", {std::exchange(offset, end), end}}};
  }
  std::string bytes(8, '\0');
  try {
    bytes += header.dump();
  } catch (const Json::type_error& error) {
    fail(ErrorCode::argument, "names and metadata in safetensors must be UTF-8: {}", error.what());
  }
  bytes.resize(sdk::round_up(bytes.size(), 8), ' ');
  sdk::store(bytes.data(), std::uint64_t{bytes.size() - 8});
  return {std::move(bytes), 1};
}

bool looks_like_index(Bytes file) {
  const std::string_view start = as_text(file).substr(0, 1024);
  const std::size_t first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");  // or a byte order mark
  return first != std::string_view::npos && start[first] == '{' &&
         start.find('\0') == std::string_view::npos && !looks_like_safetensors(file);
}

ShardIndex read_index(Bytes file) {
  if (file.size() > largest_header) {
    fail(ErrorCode::file, "it has {} bytes of JSON; the limit is {}", file.size(), largest_header);
  }
  const auto is_wanted = [](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > deepest_nesting) {
      fail(ErrorCode::file, "its JSON nests more than {} deep", deepest_nesting);
    }
    return depth == 1 ? event != Json::parse_event_t::key || parsed == "weight_map" : depth <= 2;
  };
  try {
    const Json names = Json::parse(as_text(file), is_wanted).value("weight_map", Json());
    if (!names.is_object() || names.empty() || !std::ranges::all_of(names, &Json::is_string)) {
      fail(ErrorCode::file,
           "it is JSON, but no index of safetensors: that has a weight_map from tensors to files");
    }
    return names.get<ShardIndex>();
  } catch (const Json::exception& error) {
    fail(ErrorCode::file, "it is not valid JSON: {}", error.what());
  }
}

}  // namespace tensoryard::internal
