#include "arguments.hpp"

#include <fmt/format.h>

namespace tensoryard::cli {
namespace {

[[noreturn]] void refuse(std::string_view word, std::string_view reason) {
  throw Error(ErrorCode::argument, printable(fmt::format("'{}': {}", word, reason)));
}

/// A tensor as first made, and as the suffixes after it leave it.
struct Viewed {
  Tensor whole;
  Tensor view;
};

/// Takes suffixes off `text` until `make` knows what is left, then applies them.
Viewed with_suffixes(std::string_view text, auto make) {
  std::vector<std::string_view> suffixes;
  Tensor whole;
  while (!(whole = make(text, !last_suffix(text)))) {
    suffixes.insert(suffixes.begin(), last_suffix(text).value_or(""));
    text.remove_suffix(suffixes.front().size());
  }
  Tensor view = whole;
  for (const std::string_view suffix : suffixes) {
    view = apply_suffix(view, suffix);
  }
  return {whole, view};
}

/// Paths and names may both hold colons, so this is the first colon that has a file before it.
std::size_t end_of_path(std::string_view word) {
  for (std::size_t colon = word.find(':'); colon != std::string_view::npos;
       colon = word.find(':', colon + 1)) {
    if (std::error_code ignored; std::filesystem::is_regular_file(word.substr(0, colon), ignored)) {
      return colon;
    }
  }
  const std::size_t colon = word.find(':');
  return colon < word.find('[') ? colon
                                : std::string_view::npos;  // so that opening it says why not
}

class TensorMaker {
 public:
  TensorMaker(Samples& source, const Device& device) : source_(source), device_(device) {}

  /// `rows` is given if random integers are to be ids.
  Viewed make(std::string_view word, std::optional<std::int64_t> rows) {
    ++seed_;
    if (const std::size_t colon = end_of_path(word); colon != std::string_view::npos) {
      const File file = source_.runtime().open(word.substr(0, colon));
      return with_suffixes(word.substr(colon + 1), [&](std::string_view name, bool is_bare) {
        return is_bare || file.contains(name) ? file.at(name).to(device_) : Tensor();
      });
    }
    const std::size_t open = std::min(word.find('['), word.size());
    return with_suffixes(word, [&](std::string_view text, bool is_bare) {
      const std::optional<Shape> shape = parse_shape(text.substr(std::min(open, text.size())));
      if (!shape) {
        if (is_bare) {
          refuse(word,
                 "a tensor is written as FILE:NAME, or as a dtype and shape such as f32[2,3]");
        }
        return Tensor();
      }
      return source_.make(*shape, parse_dtype(text.substr(0, open)), rows, seed_, device_);
    });
  }

 private:
  Samples& source_;
  const Device& device_;
  unsigned seed_ = 0;
};

/// What random ids stay below. Nothing for another kind of operand, or a call that will be refused.
std::optional<std::int64_t> bound_of(const OperandInfo& operand, const std::vector<Tensor>& earlier,
                                     const Words& words) {
  const auto [index, fixed_axis] = operand.bound;
  if (operand.kind != OperandInfo::Kind::ids || std::max(index, 0) >= std::ssize(earlier)) {
    return std::nullopt;
  }
  const Tensor& indexed = index < 0 ? earlier.back() : earlier[index];
  std::int64_t axis = std::max(fixed_axis, 0);
  for (const std::string& word : words) {
    if (const auto [name, text] = split_name(word);
        name == "axis" && fixed_axis == OperandInfo::by_option) {
      axis = parse_scalar(text).value_or(0).value().integer;
    }
  }
  return axis >= -indexed.rank() && axis < indexed.rank()
             ? std::optional(indexed.extent(static_cast<int>(axis)))
             : std::nullopt;
}

Value option_value(const std::string& text) {
  if (const std::optional<Scalar> number = parse_scalar(text)) {
    return *number;
  }
  const std::optional<Shape> shape = parse_shape(text);
  return shape ? Value(*shape) : Value(text);
}

}  // namespace

std::pair<std::string, std::string> split_name(const std::string& word) {
  const std::size_t end = word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_");
  if (end == 0 || end == std::string::npos || word[end] != '=') {
    return {"", word};
  }
  return {word.substr(0, end), word.substr(end + 1)};
}

const OperandInfo* operand_info(const OpInfo& op, std::string_view name, std::size_t position) {
  if (name.empty()) {
    return op.operands.empty() ? nullptr : &op.operands[std::min(position, op.operands.size() - 1)];
  }
  const auto found = std::ranges::find(op.operands, name, &OperandInfo::name);
  return found != op.operands.end() ? &*found : nullptr;
}

Arguments::Arguments(const OpInfo& op, const Words& words, Samples& source, const Device& device)
    : op(op) {
  TensorMaker maker(source, device);
  std::vector<Viewed> earlier;
  const auto tensor_value = [&](const std::string& text, const OperandInfo* info) -> Viewed {
    if (text.starts_with('@')) {
      const Scalar given = parse_scalar(text.substr(1)).value_or(-1);
      const std::int64_t position = given.dtype() == i64 ? given.value().integer : -1;
      if (position < 0 || position >= std::ssize(earlier)) {
        refuse(text, "@ must be followed by the position of an earlier tensor, from 0");
      }
      return earlier[position];
    }
    return maker.make(text, info != nullptr ? bound_of(*info, tensors(), words) : std::nullopt);
  };
  for (const std::string& word : words) {
    const auto [name, text] = split_name(word);
    const OperandInfo* const info = operand_info(op, name, operands.size());
    Value value = name == "dtype" ? Value(parse_dtype(text)) : option_value(text);
    if ((name.empty() || info != nullptr || name == "out") &&
        !std::holds_alternative<Scalar>(value)) {
      const Viewed& made = earlier.emplace_back(tensor_value(text, info));
      value = made.view;
      around_out = name == "out" ? made.whole : around_out;
    }
    if (name.empty()) {
      operands.push_back(value);
    } else if (!named.emplace(name, value).second) {
      refuse(word, "that name is given twice");
    }
  }
  if (!named.emplace("device", device).second) {
    refuse("device=", "use --device");
  }
}

std::vector<Tensor> Arguments::tensors() const {
  std::vector<Tensor> found;
  const auto take = [&](const Value& value) {
    if (const auto* const tensor = std::get_if<Tensor>(&value)) {
      found.push_back(*tensor);
    }
  };
  std::ranges::for_each(operands, take);
  for (const auto& [name, value] : named) {
    if (name != "out") {
      take(value);
    }
  }
  return found;
}

}  // namespace tensoryard::cli
