#include "check/checker.hpp"

#include <fmt/format.h>

#include <cmath>

namespace tensoryard::check {
namespace {

/// A row that the op's own cases use less often than this gets cases of its own.
constexpr int enough_uses = 8;
/// For a row that those miss too.
constexpr int more_tries = 100;
/// And then of other sizes under each limit, which are only routed.
constexpr int sizes_tried = 300;
constexpr std::size_t sizes_wanted = 2;

std::string kind_of(const Device& device) {
  return device.name().substr(0, device.name().find(':'));
}

/// As in "acme/fast: linear(f32 bf16, packed q4_k and 5 more)".
std::string describe(const KernelInfo& row) {
  Words rules;
  for (const KernelInfo::Rule& rule : row.operands) {
    const std::size_t shown = std::min<std::size_t>(rule.dtypes.size(), 3);
    Words words(rule.is_packed ? 1 : 0, "packed");
    for (const Dtype dtype : std::span(rule.dtypes).first(shown)) {
      words.emplace_back(name(dtype));
    }
    if (rule.dtypes.empty() || shown < rule.dtypes.size()) {
      words.push_back(shown == 0 ? "no known dtype"
                                 : fmt::format("and {} more", rule.dtypes.size() - shown));
    }
    rules.push_back(fmt::format("{}", fmt::join(words, " ")));
  }
  return fmt::format("{}: {}({})", row.id, row.op, fmt::join(rules, ", "));
}

const Probe* find_probe(std::string_view name) {
  const auto found = std::ranges::find(device_probes(), name, &Probe::name);
  if (found != device_probes().end()) {
    return &*found;
  }
  return name == packing_probe().name ? &packing_probe() : nullptr;
}

}  // namespace

Checker::Checker(Runtime runtime, Device device, std::string plugin)
    : runtime_(std::move(runtime)),
      samples_(reference_runtime(runtime_)),
      device_(std::move(device)),
      plugin_(std::move(plugin)),
      rows_(runtime_.kernels()),
      uses_(rows_.size()) {}

bool Checker::is_ours(const KernelInfo& row) const {
  return row.device == kind_of(device_) && (plugin_.empty() || row.plugin == plugin_);
}

/// A case that is aimed at a row says nothing if that row refuses it.
bool Checker::counts(const Explanation& route, bool is_aimed) const {
  const auto runs_ours = [&](const Action& action) {
    return action.row >= 0 && is_ours(rows_[action.row]);
  };
  return (plugin_.empty() && !is_aimed) ||
         (!route.takes(Step::fallback) && std::ranges::any_of(route.actions, runs_ours));
}

/// Of the ops that it has no row for, a plugin answers only for the dtypes that it brought.
std::vector<Dtype> Checker::dtypes_for(const OpInfo& op) const {
  std::vector<Dtype> dtypes = known_dtypes();
  std::erase_if(dtypes, [&](Dtype dtype) {
    return !plugin_.empty() && std::ranges::none_of(rows_, [&](const KernelInfo& row) {
      return is_ours(row) && (row.op == op.name ||
                              (row.op == "dequantize" && !row.operands.empty() && is_added(dtype) &&
                               std::ranges::contains(row.operands[0].dtypes, dtype)));
    });
  });
  return dtypes;
}

Words Checker::parts() const {
  Words names;
  for (const OpInfo* op : ops()) {
    if (!dtypes_for(*op).empty()) {
      names.emplace_back(op->name);
    }
  }
  if (std::ranges::any_of(runtime_.plugins(), [&](const PluginInfo& plugin) {
        return (plugin_.empty() || plugin.name == plugin_) &&
               std::ranges::contains(plugin.kinds, kind_of(device_));
      })) {
    std::ranges::transform(device_probes(), std::back_inserter(names),
                           [](const Probe& probe) { return std::string(probe.name); });
  }
  if (std::ranges::any_of(rows_, [&](const KernelInfo& row) {
        return is_ours(row) && std::ranges::any_of(row.operands, &KernelInfo::Rule::is_packed);
      })) {
    names.emplace_back(packing_probe().name);
  }
  return names;
}

void Checker::check_part(const std::string& part, int rounds) {
  const Probe* const probe = find_probe(part);
  if (probe == nullptr) {
    check_op(find_op(part), rounds);
    return;
  }
  run_case(part, {}, [&]() -> std::optional<std::string> {
    try {
      return probe->run(runtime_, device_);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::denied) {
        throw;
      }
      ++report_.skipped;
      return std::nullopt;
    }
  });
}

void Checker::check_op(const OpInfo& op, int rounds) {
  std::seed_seq seed(op.name.begin(), op.name.end());
  std::mt19937 generator(seed);
  for (const Dtype dtype : dtypes_for(op)) {
    check_dtype(op, dtype, rounds, generator);
  }
  for (int row = 0; row < std::ssize(rows_); ++row) {
    const KernelInfo& info = rows_[row];
    const bool is_the_oracle = info.is_reference && info.plugin == "cpu";
    if (info.op == op.name && is_ours(info) && !is_the_oracle) {
      check_row(op, row, rounds, generator);
    }
  }
}

bool Checker::reads_blocks(const OpInfo& op, Dtype format, std::size_t position) {
  const std::optional<Words> words = plain_case(op, op.cases.front(), format, position);
  bool is_native = false;
  error_of([&] {
    is_native =
        words && !cli::Arguments(op, *words, samples_, device_).explain().takes(Step::dequantize);
  });
  return is_native;
}

void Checker::check_dtype(const OpInfo& op, Dtype dtype, int rounds, std::mt19937& generator) {
  const bool is_dense = !is_quantized(dtype);
  const std::array is_native{is_dense || reads_blocks(op, dtype, 0),
                             !is_dense && reads_blocks(op, dtype, 1)};
  for (const std::string_view outline : op.cases) {
    // Views, and operands that are dequantized first, are alike in all formats, so a sample will
    // do.
    const bool is_sampled = is_dense || is_added(dtype) || generator() % 6 == 0;
    bool is_taken = is_added(dtype);  // its blocks may fit no outline, but a view of them does
    for (std::size_t position = 0; position < (is_dense ? 1 : 2); ++position) {
      std::optional<Words> words = plain_case(op, outline, dtype, position);
      if (words && (is_sampled || is_native[position])) {
        check_call(op, *words);
        is_taken = true;
        if (op.accuracy == Accuracy::product && op.operands[1].name == "w") {
          (*words)[1] += ".packed";
          check_call(op, *words);
        }
      }
    }
    for (int round = 0; is_taken && is_sampled && round < rounds; ++round) {
      check_random(op, outline, round % 2 == 0 ? std::optional(dtype) : std::nullopt, generator);
    }
  }
}

void Checker::check_row(const OpInfo& op, int row, int rounds, std::mt19937& generator) {
  if (uses_[row] < enough_uses && !is_absent(row)) {
    check_turns(op, {op.cases.begin(), op.cases.end()}, row, rounds, generator);
  }
  if (uses_[row] == 0 && !is_absent(row)) {
    if (const Words outlines = outlines_for(op, row, generator); !outlines.empty()) {
      check_turns(op, outlines, row, rounds, generator);
    }
  }
  if (uses_[row] > 0) {
    ++report_.rows_reached;
  } else if (is_absent(row)) {
    ++report_.rows_absent;
  } else {
    report_.unreached.push_back(describe(rows_[row]));
  }
}

void Checker::check_turns(const OpInfo& op, const Words& outlines, int row, int rounds,
                          std::mt19937& generator) {
  const KernelInfo& info = rows_[row];
  const std::size_t turns = turns_for(outlines, info);
  for (std::size_t turn = 0; turn < turns + (uses_[row] == 0 ? more_tries : 0); ++turn) {
    check_call(op, row_case(op, outlines, info, turn, false, generator));
    for (int round = 0; turn < turns && round < rounds; ++round) {
      check_with_any_out(op, row_case(op, outlines, info, turn, true, generator), generator);
    }
  }
}

// Small sizes come first, since the reference kernels are slow.
Words Checker::outlines_for(const OpInfo& op, int row, std::mt19937& generator) {
  Words found;
  for (int work_bits = 14; work_bits <= 26 && found.empty(); work_bits += 2) {
    for (int turn = 0; turn < sizes_tried && found.size() < sizes_wanted; ++turn) {
      const std::optional<std::string> outline =
          resized(op, op.cases[turn % op.cases.size()], std::exp2(work_bits), generator);
      if (outline && reaches(op, row_case(op, {*outline}, rows_[row], 0, false, generator), row)) {
        found.push_back(*outline);
      }
    }
  }
  return found;
}

bool Checker::reaches(const OpInfo& op, const Words& words, int row) {
  announce(command_for(op.name, words));  // `prepare` may crash too
  bool is_reached = false;
  error_of([&] {
    const Explanation route = cli::Arguments(op, words, samples_, device_).explain();
    is_reached = std::ranges::contains(route.actions, row, &Action::row);
  });
  return is_reached;
}

bool Checker::is_absent(int row) const {
  return std::ranges::contains(runtime_.kernels()[row].absent_on, device_.name());
}

void Checker::check_random(const OpInfo& op, std::string_view outline, std::optional<Dtype> dtype,
                           std::mt19937& generator) {
  check_with_any_out(op, random_case(op, outline, dtype, generator), generator);
}

/// The result is a new tensor, a random view, or an operand that is like it.
void Checker::check_with_any_out(const OpInfo& op, Words words, std::mt19937& generator) {
  const auto draw = generator();
  const auto choice = draw % 3;
  if (choice == 0) {
    check_call(op, words, Placing::as_written);
    return;
  }
  error_of([&] {  // a call that is refused has no result to place
    cli::Arguments arguments(op, words, samples_, samples_.runtime().cpu());
    arguments.named.erase("kernel");
    const Explanation route = arguments.explain();
    std::vector<std::size_t> alike;
    for (std::size_t index = 0, tensors = 0; index < arguments.operands.size(); ++index) {
      if (const auto* const operand = std::get_if<Tensor>(&arguments.operands[index])) {
        if (operand->dtype() == route.dtype && operand->shape() == route.shape &&
            !words[index].contains(".packed") && !words[index].contains(".broadcast")) {
          alike.push_back(tensors);
        }
        ++tensors;
      }
    }
    words.push_back(choice == 1 && !alike.empty()
                        ? fmt::format("out=@{}", alike[draw / 3 % alike.size()])
                        : random_out(route.dtype, route.shape, generator));
  });
  check_call(op, words);
}

void Checker::check_call(const OpInfo& op, const Words& words, Placing placing) {
  run_case(op.name, words, [&]() -> std::optional<std::string> {
    Trial trial(op, words, samples_, runtime_, device_, placing);
    const auto aims = [](const std::string& word) { return word.starts_with("kernel="); };
    if (!trial.has_broken() && !counts(trial.route(), std::ranges::any_of(words, aims))) {
      return std::nullopt;
    }
    if (skips_fallback && trial.route().takes(Step::fallback)) {
      ++report_.skipped;
      return std::nullopt;
    }
    for (const Action& action : trial.route().actions) {
      if (action.row >= 0 && action.subject == op.name) {
        ++uses_[action.row];
      }
    }
    std::optional<std::string> verdict = trial.verdict();
    report_.skipped += verdict ? 0 : 1;
    return verdict;
  });
}

std::string Checker::command_for(std::string_view part, const Words& words) const {
  const std::string text =
      fmt::format("{}{}{}", part, words.empty() ? "" : " ", fmt::join(words, " "));
  return fmt::format("{} --device {} --case {}", command, device_.name(), cli::shell_word(text));
}

void Checker::run_case(std::string_view part, const Words& words,
                       const std::function<std::optional<std::string>()>& verdict) {
  const std::string repeat = command_for(part, words);
  announce(repeat);
  std::optional<std::string> wrong;
  if (const std::optional<Error> error = error_of([&] { wrong = verdict(); })) {
    wrong = error->what();
  }
  if (wrong == "") {
    ++report_.passed;
  } else if (wrong) {
    report_.failures.push_back(fmt::format("{}\n  {}", repeat, *wrong));
  }
}

}  // namespace tensoryard::check
