// run and explain.
#include <ranges>

#include "arguments.hpp"
#include "commands/commands.hpp"
#include "commands/output.hpp"

namespace tensoryard::cli {
namespace {

/// The shortest text that gives each value back.
Words texts_of(const Tensor& values) {
  Words texts;
  const auto append = [&]<class T>(const std::vector<T>& read) {
    for (const T value : read) {
      texts.push_back(fmt::to_string(value));
    }
  };
  if (values.dtype() == boolean) {
    append(values.to_vector<bool>());
  } else if (is_integer(values.dtype())) {
    append(values.to_vector<std::int64_t>());
  } else if (values.dtype() == f64) {
    append(values.to_vector<double>());
  } else {
    append(values.to_vector<float>());
  }
  return texts;
}

/// As NumPy prints. With `elides`, only both ends of each long axis show.
std::string nested_text(const Tensor& tensor, bool elides, int depth = 0) {
  constexpr std::int64_t edge = 3;
  if (tensor.rank() == 0) {
    return texts_of(tensor)[0];
  }
  const auto items_of = [&](const Tensor& part) {
    if (part.rank() == 1) {
      return texts_of(part);
    }
    Words rows;
    for (std::int64_t row = 0; row < part.extent(0); ++row) {
      rows.push_back(nested_text(part[row], elides, depth + 1));
    }
    return rows;
  };
  const bool is_cut = elides && tensor.extent(0) > 2 * edge;
  Words items = items_of(is_cut ? tensor.slice(0, {.stop = edge}) : tensor);
  if (is_cut) {
    items.emplace_back("...");
    items.append_range(items_of(tensor.slice(0, {.start = -edge})) | std::views::as_rvalue);
  }
  return fmt::format(
      "[{}]", fmt::join(items, tensor.rank() == 1 ? ", " : ",\n" + std::string(depth + 1, ' ')));
}

/// JSON has no NaN or infinity, so those become strings.
std::string json_values(const Tensor& tensor) {
  Words texts = texts_of(tensor);
  for (std::string& text : texts) {
    text = text.ends_with("inf") || text.ends_with("nan")
               ? fmt::format("\"{}\"", text == "-nan" ? "nan" : text)
               : text;
  }
  return fmt::format("[{}]", fmt::join(texts, ","));
}

std::string json_of(const Tensor& result, bool with_values) {
  return fmt::format(R"({{"dtype":"{}","shape":{}{}}})", name(result.dtype()),
                     to_string(result.shape()),
                     with_values ? ",\"values\":" + json_values(result) : "");
}

std::string text_of(const Tensor& result, bool with_values) {
  return with_values && result.count() > 0
             ? fmt::format("{}\n{}", to_string(result), nested_text(result, result.count() > 200))
             : to_string(result);
}

}  // namespace

void run(const Request& request) {
  const Runtime runtime = request.runtime();
  const OpInfo& op = find_op(request.subject);
  const bool has_many = op.result_count > 1;
  NamedTensors results;
  for (const Tensor& result : request.arguments_in(runtime).call()) {
    results.emplace_back(has_many ? fmt::format("out{}", results.size()) : "out",
                         result.to(runtime.cpu()));
  }
  if (!request.out.empty()) {
    save(request.out, results);
  }
  Words texts;
  for (const auto& [label, result] : results) {
    const std::string lead = request.as_json ? fmt::format("\"{}\":", label) : label + ": ";
    texts.push_back((has_many ? lead : "") +
                    (request.as_json ? json_of : text_of)(result, request.out.empty()));
  }
  if (request.as_json && has_many) {
    fmt::print("{{{}}}\n", fmt::join(texts, ","));
  } else {
    fmt::print("{}\n", fmt::join(texts, "\n"));
  }
}

void explain(const Request& request) {
  const Runtime runtime = request.runtime();
  const Explanation route = request.arguments_in(runtime).explain();
  if (!request.as_json) {
    fmt::print("{}\n", to_string(route));
    return;
  }
  Json actions = Json::array();
  for (const Action& action : route.actions) {
    actions.push_back(
        {{"depth", action.depth},
         action.step ? Json{"step", name(*action.step)} : Json{"kernel", action.kernel},
         {"subject", action.subject},
         {"device", action.device}});
  }
  print_json({{"call", route.call},
              {"dtype", name(route.dtype)},
              {"shape", to_json(route.shape)},
              {"actions", actions}});
}

}  // namespace tensoryard::cli
