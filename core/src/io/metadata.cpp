// The record of types is JSON, such as {"layers": "u32", "words": "string[]"}. An array of arrays
// has a list of their types.
#include "io/metadata.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "io/formats.hpp"
#include "io/json.hpp"
#include "runtime/errors.hpp"

namespace tensoryard {
namespace internal {
namespace {

using Json = nlohmann::json;

constexpr const char* types_key = "tensoryard.metadata_types";

template <class T>
constexpr bool is_single = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

template <class T>
Json to_json(const T& value, std::size_t most) {
  if constexpr (std::is_same_v<T, MetadataValue>) {
    return std::visit([&](const auto& inner) { return to_json(inner, most); }, value.value);
  } else if constexpr (std::floating_point<T>) {
    return std::isfinite(value) ? Json(value)
                                : Json(std::isnan(value) ? "nan" : fmt::to_string(value));
  } else if constexpr (is_single<T>) {
    return value;
  } else {
    Json items = Json::array();
    for (std::size_t index = 0; index < std::min(most, value.size()); ++index) {
      items.push_back(to_json<typename T::value_type>(value[index], most));
    }
    return items;
  }
}

template <class T>
std::string name_of() {
  if constexpr (std::is_same_v<T, std::string>) {
    return "string";
  } else if constexpr (std::is_same_v<T, bool>) {
    return "bool";
  } else if constexpr (is_single<T>) {
    const char* const kind = std::is_signed_v<T> ? "i" : "u";
    return fmt::format("{}{}", std::floating_point<T> ? "f" : kind, 8 * sizeof(T));
  } else {
    return name_of<typename T::value_type>() + "[]";
  }
}

Json type_of(const MetadataValue& metadata) {
  return std::visit(
      []<class T>(const T& value) -> Json {
        if constexpr (std::is_same_v<T, std::vector<MetadataValue>>) {
          Json::array_t types(value.size());
          std::ranges::transform(value, types.begin(), type_of);
          return types;
        } else {
          return name_of<T>();
        }
      },
      metadata.value);
}

/// Whatever does not fit comes out changed, or throws what nlohmann does.
template <class T>
T from_json(const Json& json) {
  if constexpr (std::floating_point<T>) {
    const T infinity = std::numeric_limits<T>::infinity();
    if (json.is_string()) {
      return json == "nan" ? std::numeric_limits<T>::quiet_NaN()
                           : (json == "inf" ? infinity : -infinity);
    }
  } else if constexpr (std::integral<T>) {
    if (json.is_number_float()) {
      return {};
    }
  }
  if constexpr (is_single<T>) {
    return json.get<T>();
  } else {
    T items;
    for (const Json& item : json) {
      items.push_back(from_json<typename T::value_type>(item));
    }
    return items;
  }
}

MetadataValue from_json(const Json& json, const Json& type) {
  std::vector<MetadataValue> arrays;
  for (std::size_t index = 0; type.is_array() && index < json.size(); ++index) {
    arrays.push_back(from_json(json.at(index), type.at(index)));
  }
  MetadataValue read{std::move(arrays)};
  MetadataTypes::each([&]<class T>() {
    if constexpr (is_single<T>) {
      if (type == name_of<T>()) {
        read = {from_json<T>(json)};
      } else if (type == name_of<std::vector<T>>()) {
        read = {from_json<std::vector<T>>(json)};
      }
    }
  });
  return read;
}

Json parse(const MetadataValue& value) {
  const std::string text = value.as<std::string>().value_or("");
  walk_json(text, [](const JsonItem&) {});  // for its limits
  return Json::parse(text);
}

/// Nothing if the text is not just what a value of that type would be written as.
std::optional<MetadataValue> restored(const MetadataValue& text, const Json& type) {
  try {
    const Json json = parse(text);
    MetadataValue value = from_json(json, type);
    return to_json(value, SIZE_MAX) == json ? std::optional(std::move(value)) : std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void record_types(Metadata& metadata) {
  Json types = Json::object();
  for (const auto& [key, value] : metadata) {
    if (!std::holds_alternative<std::string>(value.value)) {
      types[key] = type_of(value);
    }
  }
  if (!types.empty()) {
    metadata[types_key] = {types.dump(-1, ' ', false, Json::error_handler_t::replace)};
  }
}

void restore_types(Metadata& metadata) {
  const auto record = metadata.extract(types_key);
  if (!record) {
    return;
  }
  const Json types = in_context(fmt::format("the source's metadata '{}'", types_key),
                                [&] { return parse(record.mapped()); });
  for (auto& [key, text] : metadata) {
    if (types.contains(key)) {
      std::optional<MetadataValue> value = restored(text, types[key]);
      if (!value) {
        fail(ErrorCode::file,
             "the source's metadata '{}' is {:.60}, but '{}' says that it is {:.60}", key,
             text.to_json(), types_key, types[key].dump());
      }
      text = *std::move(value);
    }
  }
}

}  // namespace internal

std::string MetadataValue::to_json(std::size_t most) const {
  return internal::to_json(*this, most)
      .dump(-1, ' ', false, internal::Json::error_handler_t::replace);
}

}  // namespace tensoryard
