#include "check/cases.hpp"

#include <fmt/format.h>

#include "arguments.hpp"

namespace tensoryard::check {
namespace {

using Kind = OperandInfo::Kind;

bool can_hold(Kind kind, Dtype dtype) {
  switch (kind) {
    case Kind::floats: return is_float(dtype) || is_quantized(dtype);
    case Kind::ids: return is_integer(dtype);
    case Kind::condition: return dtype == boolean;
    default: return true;
  }
}

bool has_whole_blocks(const Shape& shape, Dtype dtype) {
  return (shape.rank() > 0 ? shape[shape.rank() - 1] : 1) % info(dtype).block_length == 0;
}

Dtype usual_dtype(Kind kind) {
  return kind == Kind::ids ? i64 : (kind == Kind::condition ? boolean : f32);
}

/// Replaces each bare shape with write(operand, shape, tensor's position).
Words fill_in(const OpInfo& op, std::string_view outline, auto write) {
  Words words = cli::split(outline, ' ');
  std::size_t position = 0;
  std::size_t tensors = 0;
  for (std::string& word : words) {
    const auto [name, text] = cli::split_name(word);
    const OperandInfo* const operand = cli::operand_info(op, name, name.empty() ? position++ : 0);
    if (const std::optional<Shape> shape = cli::parse_shape(text); shape && operand != nullptr) {
      word = (name.empty() ? "" : name + "=") + write(*operand, *shape, tensors++);
    }
  }
  return words;
}

int below(std::size_t count, std::mt19937& generator) {
  return static_cast<int>(generator() % count);
}

/// A view of this shape into a larger tensor. With `keeps_blocks`, its last axis covers whole
/// blocks.
std::string random_view(Dtype dtype, Shape shape, bool keeps_blocks, bool may_pack,
                        std::mt19937& generator) {
  const int block = info(dtype).block_length;
  const bool is_transposed = shape.rank() >= 2 && !keeps_blocks && below(4, generator) == 0;
  if (is_transposed) {
    std::swap(shape[shape.rank() - 1], shape[shape.rank() - 2]);
  }
  Words slices;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_last = axis == shape.rank() - 1;
    const std::int64_t extent = shape[axis];
    const int form = extent == 0 ? 0 : below(is_last && keeps_blocks ? 3 : 6, generator);
    const std::int64_t lead =
        form == 2 && is_last && keeps_blocks ? block : 1 + below(3, generator);
    const std::array<std::pair<std::int64_t, std::string>, 6> forms{
        {{extent, fmt::format(":{}", extent)},
         {extent, fmt::format(":{}", extent)},
         {extent + (2 * lead), fmt::format("{}:{}", lead, lead + extent)},
         {2 * extent, fmt::format("1:{}:2", 2 * extent)},
         {extent, fmt::format("{}::-1", extent - 1)},
         {extent, fmt::format(":{}", extent)}}};
    shape[axis] = is_last ? sdk::round_up(forms[form].first, block) : forms[form].first;
    slices.push_back(forms[form].second);
  }
  const bool is_packed = may_pack && shape.rank() >= 2 && below(4, generator) == 0;
  return fmt::format("{}{}{}[{}]{}", name(dtype), to_string(shape), is_packed ? ".packed" : "",
                     fmt::join(slices, ","), is_transposed ? ".T" : "");
}

Dtype random_dtype(Kind kind, std::mt19937& generator) {
  std::vector<Dtype> dtypes = all_dtypes();
  // However many block formats there are, they get six chances in all.
  const auto formats = std::ranges::find_if(dtypes, is_quantized);
  std::shuffle(formats, dtypes.end(), generator);
  dtypes.erase(formats + 6, dtypes.end());
  dtypes.insert(dtypes.end(), {f32, f32, f32, bf16, bf16, bf16, f16});
  std::erase_if(dtypes, [&](Dtype dtype) { return !can_hold(kind, dtype); });
  return dtypes[below(dtypes.size(), generator)];
}

}  // namespace

std::optional<Words> plain_case(const OpInfo& op, std::string_view outline, Dtype dtype,
                                std::size_t position) {
  bool is_used = false;
  Words words =
      fill_in(op, outline, [&](const OperandInfo& operand, const Shape& shape, std::size_t tensor) {
        const Kind kind = operand.kind;
        const bool holds_values = kind == Kind::values || kind == Kind::floats;
        const bool fits = holds_values && can_hold(kind, dtype) && has_whole_blocks(shape, dtype) &&
                          (!is_quantized(dtype) || tensor == position);
        is_used |= fits;
        return fmt::format("{}{}", name(fits ? dtype : usual_dtype(kind)), to_string(shape));
      });
  if (op.operands.empty() && !is_quantized(dtype)) {
    std::erase_if(words, [](const std::string& word) { return word.starts_with("dtype="); });
    words.push_back(fmt::format("dtype={}", name(dtype)));
    is_used = true;
  }
  return is_used ? std::optional(words) : std::nullopt;
}

Words random_case(const OpInfo& op, std::string_view outline, std::optional<Dtype> dtype,
                  std::mt19937& generator) {
  return fill_in(
      op, outline, [&](const OperandInfo& operand, const Shape& shape, std::size_t /*tensor*/) {
        const Kind kind = operand.kind;
        const bool takes_given =
            dtype && can_hold(kind, *dtype) && (!is_quantized(*dtype) || below(3, generator) != 0);
        Dtype chosen = takes_given ? *dtype : random_dtype(kind, generator);
        chosen = shape.rank() == 0 && is_quantized(chosen) ? f32 : chosen;
        const bool keeps_blocks = has_whole_blocks(shape, chosen) && below(2, generator) == 0;
        return random_view(chosen, shape, keeps_blocks, !operand.is_written, generator);
      });
}

std::string random_out(Dtype dtype, const Shape& shape, std::mt19937& generator) {
  return "out=" + random_view(dtype, shape, is_quantized(dtype), false, generator);
}

}  // namespace tensoryard::check
