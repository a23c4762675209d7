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

enum class Packed : std::uint8_t { never, sometimes, always };

struct ViewOptions {
  bool keeps_blocks = false;  ///< its last axis covers whole blocks
  bool may_repeat = false;    ///< its other axes may have stride 0
  Packed packed = Packed::never;
};

/// The bounds on the error of sums are for independent values, which repeated rows do not give.
bool may_repeat(const OpInfo& op, const OperandInfo& operand) {
  return !operand.is_written && op.accuracy != Accuracy::product && op.accuracy != Accuracy::summed;
}

/// A view of this shape into a larger tensor.
std::string random_view(Dtype dtype, Shape shape, ViewOptions options, std::mt19937& generator) {
  const bool keeps_blocks = options.keeps_blocks;
  const Shape wanted = shape;
  bool repeats = false;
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
    const bool is_repeated = options.may_repeat && axis != shape.rank() - (is_transposed ? 2 : 1);
    const std::array<std::pair<std::int64_t, std::string>, 6> forms{
        {{extent, fmt::format(":{}", extent)},
         {extent, fmt::format(":{}", extent)},
         {extent + (2 * lead), fmt::format("{}:{}", lead, lead + extent)},
         {2 * extent, fmt::format("1:{}:2", 2 * extent)},
         {extent, fmt::format("{}::-1", extent - 1)},
         {extent, fmt::format(":{}", is_repeated ? 1 : extent)}}};
    repeats |= form == 5 && is_repeated;
    shape[axis] = is_last ? sdk::round_up(forms[form].first, block) : forms[form].first;
    slices.push_back(forms[form].second);
  }
  const bool is_packed =
      shape.rank() >= 2 && (options.packed == Packed::always ||
                            (options.packed == Packed::sometimes && below(4, generator) == 0));
  return fmt::format("{}{}{}[{}]{}{}", name(dtype), to_string(shape), is_packed ? ".packed" : "",
                     fmt::join(slices, ","), is_transposed ? ".T" : "",
                     repeats ? ".broadcast" + to_string(wanted) : "");
}

/// The dtypes of the row's longest rule.
const std::vector<Dtype>& leading_dtypes(const KernelInfo& row) {
  const auto longest = std::ranges::max_element(
      row.operands, {}, [](const KernelInfo::Rule& rule) { return rule.dtypes.size(); });
  return longest != row.operands.end() && longest->dtypes.size() >= row.result.dtypes.size()
             ? longest->dtypes
             : row.result.dtypes;
}

/// `wanted` if the rule takes it, as a row with one working dtype needs.
Dtype dtype_under(const KernelInfo::Rule& rule, Dtype wanted, std::mt19937& generator) {
  return rule.dtypes.empty() || std::ranges::contains(rule.dtypes, wanted)
             ? wanted
             : rule.dtypes[below(rule.dtypes.size(), generator)];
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
        return random_view(chosen, shape,
                           {keeps_blocks, may_repeat(op, operand),
                            operand.is_written ? Packed::never : Packed::sometimes},
                           generator);
      });
}

std::optional<std::string> resized(const OpInfo& op, std::string_view outline, double most_work,
                                   std::mt19937& generator) {
  constexpr std::array sizes{1, 2, 8, 16, 32, 64, 128, 256, 512, 1024, 4096};
  constexpr double most_elements = 0x1p21;
  std::map<std::int64_t, std::int64_t> replacements;
  double work = 1;
  bool is_small = true;
  const Words words = fill_in(op, outline, [&](const OperandInfo&, Shape shape, std::size_t) {
    double elements = 1;
    for (std::int64_t& extent : shape) {
      const auto [entry, is_new] = replacements.emplace(extent, extent);
      if (is_new && (extent == 0 || below(4, generator) != 0)) {
        entry->second = sizes[below(sizes.size(), generator)];
      }
      extent = entry->second;
      elements *= static_cast<double>(extent);
      work *= is_new ? static_cast<double>(extent) : 1;
    }
    is_small &= elements <= std::min(most_work, most_elements);
    return to_string(shape);
  });
  return is_small && work <= most_work ? std::optional(fmt::format("{}", fmt::join(words, " ")))
                                       : std::nullopt;
}

std::size_t turns_for(const Words& outlines, const KernelInfo& row) {
  return std::max(2 * outlines.size(), leading_dtypes(row).size());
}

Words row_case(const OpInfo& op, const Words& outlines, const KernelInfo& row, std::size_t turn,
               bool has_views, std::mt19937& generator) {
  const std::vector<Dtype>& leading = leading_dtypes(row);
  const Dtype lead = leading.empty() ? f32 : leading[turn % leading.size()];
  const auto write = [&](const OperandInfo& operand, const Shape& shape, std::size_t /*tensor*/) {
    const std::size_t index = &operand - op.operands.data();
    const KernelInfo::Rule rule =
        index < row.operands.size() ? row.operands[index] : KernelInfo::Rule();
    Dtype dtype = dtype_under(rule, lead, generator);
    if (!can_hold(operand.kind, dtype) || (shape.rank() == 0 && is_quantized(dtype))) {
      dtype = usual_dtype(operand.kind);
    }
    const bool fits = has_whole_blocks(shape, dtype);
    if (has_views || !fits) {
      return random_view(dtype, shape,
                         {fits && below(2, generator) == 0, may_repeat(op, operand),
                          rule.is_packed ? Packed::always : Packed::never},
                         generator);
    }
    return fmt::format("{}{}{}", name(dtype), to_string(shape),
                       rule.is_packed && shape.rank() >= 2 ? ".packed" : "");
  };
  const bool is_in_order = turn < turns_for(outlines, row);
  Words words = fill_in(op, outlines[(is_in_order ? turn : generator()) % outlines.size()], write);
  const auto asks_dtype = [](const std::string& word) { return word.starts_with("dtype="); };
  if (std::erase_if(words, asks_dtype) > 0 || op.operands.empty() || turn >= outlines.size()) {
    const Dtype wanted = is_in_order ? lead : random_dtype(Kind::values, generator);
    words.push_back(fmt::format("dtype={}", name(dtype_under(row.result, wanted, generator))));
  }
  words.push_back("kernel=" + row.id);
  return words;
}

std::string random_out(Dtype dtype, const Shape& shape, std::mt19937& generator) {
  return "out=" + random_view(dtype, shape, {.keeps_blocks = is_quantized(dtype)}, generator);
}

}  // namespace tensoryard::check
