#include <numeric>

#include "commands/commands.hpp"
#include "commands/output.hpp"
#include "commands/progress.hpp"

namespace tensoryard::cli {
namespace {

std::int64_t size_as(Dtype dtype, const Shape& shape) {
  return byte_size(dtype,
                   std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{}));
}

std::vector<Conversion> convert_with_progress(const Request& request) {
  ProgressBar bar;
  const ConvertOptions options{
      .dtype = request.dtype.empty() ? std::nullopt : std::optional(parse_dtype(request.dtype)),
      .keep = request.keep,
      .progress = std::bind_front(&ProgressBar::show, &bar)};
  return tensoryard::convert(request.runtime().open(request.subject), request.out, options);
}

void print_kept(const std::vector<Conversion>& tensors) {
  std::vector<Words> rows{{"KEPT", "DTYPE", "SHAPE", "WHY"}};
  for (const Conversion& tensor : tensors) {
    if (!tensor.why_kept.empty()) {
      rows.push_back(
          {tensor.name, std::string(name(tensor.to)), to_string(tensor.shape), tensor.why_kept});
    }
  }
  if (rows.size() > 1) {
    print_table(rows);
    fmt::print("\n");
  }
}

void print_totals(const std::vector<Conversion>& tensors) {
  struct Total {
    std::int64_t tensors, before, after;
  };
  std::map<std::pair<Dtype, Dtype>, Total> totals;
  for (const Conversion& tensor : tensors) {
    Total& total = totals[{tensor.from, tensor.to}];
    ++total.tensors;
    total.before += size_as(tensor.from, tensor.shape);
    total.after += size_as(tensor.to, tensor.shape);
  }
  std::vector<Words> rows{{"FROM", "TO", "TENSORS", "BEFORE", "AFTER"}};
  for (const auto& [dtypes, total] : totals) {
    rows.push_back({std::string(name(dtypes.first)), std::string(name(dtypes.second)),
                    std::to_string(total.tensors), size_text(total.before),
                    size_text(total.after)});
  }
  print_table(rows);
}

}  // namespace

void convert(const Request& request) {
  const std::vector<Conversion> tensors = convert_with_progress(request);
  const auto bytes = static_cast<std::int64_t>(std::filesystem::file_size(request.out));
  if (request.as_json) {
    Json listed = Json::array();
    for (const Conversion& tensor : tensors) {
      listed.push_back({{"name", tensor.name},
                        {"shape", to_json(tensor.shape)},
                        {"from", name(tensor.from)},
                        {"to", name(tensor.to)},
                        {"kept", tensor.why_kept.empty() ? Json() : Json(tensor.why_kept)}});
    }
    print_json({{"out", request.out}, {"bytes", bytes}, {"tensors", listed}});
    return;
  }
  print_kept(tensors);
  print_totals(tensors);
  fmt::print("\nwrote {}, {}\n", printable(request.out), size_text(bytes));
}

}  // namespace tensoryard::cli
