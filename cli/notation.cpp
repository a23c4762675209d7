#include "notation.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>

namespace tensoryard::cli {
namespace {

constexpr std::string_view broadcast = ".broadcast";

template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

Tensor index(Tensor tensor, std::string_view brackets) {
  const auto refuse = [&](std::string_view reason) {
    throw Error(ErrorCode::argument, printable(fmt::format("{}: {}", brackets, reason)));
  };
  const auto position = [&](const Words& fields, std::size_t field) -> std::optional<std::int64_t> {
    if (field >= fields.size() || fields[field].empty()) {
      return std::nullopt;
    }
    const auto number = parse_number<std::int64_t>(fields[field]);
    if (!number || fields.size() > 3) {
      refuse("each index must be a whole number, start:stop:step, ... or None");
    }
    return number;
  };
  const Words items = split(brackets.substr(1, brackets.size() - 2), ',');
  const auto named =
      std::ssize(items) - std::ranges::count(items, "...") - std::ranges::count(items, "None");
  if (named > tensor.rank() || std::ranges::count(items, "...") > 1 ||
      std::ranges::contains(items, "")) {
    refuse(fmt::format("these indices do not fit {}", to_string(tensor)));
  }
  const int skipped = tensor.rank() - static_cast<int>(named);
  int axis = 0;
  for (const std::string& item : items) {
    const Words fields = split(item, ':');
    if (item == "...") {
      axis += skipped;
    } else if (item == "None") {
      tensor = tensor.unsqueeze(axis++);
    } else if (fields.size() == 1) {
      tensor = tensor.select(axis, position(fields, 0).value_or(0));
    } else {
      tensor = tensor.slice(
          axis++, {position(fields, 0), position(fields, 1), position(fields, 2).value_or(1)});
    }
  }
  return tensor;
}

}  // namespace

Words split(std::string_view text, char separator) {
  Words parts;
  boost::split(parts, text, [&](char letter) { return letter == separator; });
  for (std::string& part : parts) {
    boost::trim(part);
  }
  return parts == Words{""} ? Words() : parts;
}

std::optional<Scalar> parse_scalar(std::string_view text) {
  if (text == "true" || text == "false") {
    return text == "true";
  }
  if (const auto whole = parse_number<std::int64_t>(text)) {
    return *whole;
  }
  return parse_number<double>(text);
}

std::optional<Shape> parse_shape(std::string_view text) {
  if (!text.starts_with('[') || !text.ends_with(']')) {
    return std::nullopt;
  }
  Shape shape;
  for (const std::string& part : split(text.substr(1, text.size() - 2), ',')) {
    const auto extent = parse_number<std::int64_t>(part);
    if (!extent) {
      return std::nullopt;
    }
    shape.push_back(*extent);
  }
  return shape;
}

Dtype parse_dtype(std::string_view text) {
  return dtype_named(boost::to_lower_copy(std::string(text)));
}

std::optional<std::string_view> last_suffix(std::string_view text) {
  for (const std::string_view suffix : {".T", ".packed"}) {
    if (text.ends_with(suffix)) {
      return suffix;
    }
  }
  const std::size_t open = text.rfind('[');
  if (!text.ends_with(']') || open == std::string_view::npos) {
    return std::nullopt;
  }
  const bool is_shape = text.substr(0, open).ends_with(broadcast) && parse_shape(text.substr(open));
  return text.substr(is_shape ? open - broadcast.size() : open);
}

Tensor apply_suffix(const Tensor& tensor, std::string_view suffix) {
  if (suffix == ".T") {
    return tensor.transpose(-2, -1);
  }
  if (suffix.starts_with(broadcast)) {
    return tensor.broadcast_to(parse_shape(suffix.substr(broadcast.size())).value_or(Shape()));
  }
  return suffix == ".packed" ? pack(tensor) : index(tensor, suffix);
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("_-./:").contains(letter);
  };
  return !text.empty() && std::ranges::all_of(text, is_plain)
             ? std::string(text)
             : fmt::format("'{}'", boost::replace_all_copy(std::string(text), "'", R"('\'')"));
}

}  // namespace tensoryard::cli
