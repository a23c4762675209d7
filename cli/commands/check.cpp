// `check`. A child process does the work, part by part, and sends events. If it dies, the case that
// it had begun has failed, and a new child goes on with the next part.
#include "check/checker.hpp"
#include "commands/child.hpp"
#include "commands/commands.hpp"
#include "commands/output.hpp"

namespace tensoryard::check {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report, passed, skipped, failures, rows_reached, rows_absent,
                                   unreached)
}

namespace tensoryard::cli {
namespace {

using check::Report;
using Event = nlohmann::json;

Runtime runtime_for(const Request& request) {
  Config config = request.loaded_config();
  config.log = std::max(config.log, LogLevel::error);  // the cases take every step on purpose
  if (!request.subject.empty()) {
    config.routes.insert(config.routes.begin(), {.backend = request.subject});
    config.origins["route." + request.subject] = "check";
  }
  return Runtime(config);
}

/// For a plugin, all that it brings or has rows for.
std::vector<Device> devices_for(const Request& request, const Runtime& runtime) {
  if (request.subject.empty()) {
    return {request.device_in(runtime)};
  }
  const std::vector<PluginInfo> plugins = runtime.plugins();
  const auto plugin = std::ranges::find(plugins, request.subject, &PluginInfo::name);
  if (plugin == plugins.end() || !plugin->refusal.empty()) {
    throw Error(ErrorCode::plugin,
                fmt::format("the plugin '{}' {}", request.subject,
                            plugin == plugins.end() ? "is not installed"
                                                    : "was refused: " + plugin->refusal));
  }
  if (!request.device.empty()) {
    return {runtime.device(request.device)};
  }
  Words kinds = plugin->kinds;
  for (const KernelInfo& row : runtime.kernels()) {
    if (row.plugin == plugin->name) {
      kinds.push_back(row.device);
    }
  }
  std::vector<Device> devices;
  for (const DeviceInfo& info : runtime.devices()) {
    if (std::ranges::contains(kinds, info.name.substr(0, info.name.find(':')))) {
      if (const auto error =
              check::error_of([&] { devices.push_back(runtime.device(info.name)); })) {
        fmt::print(stderr, "not checked: {}\n", error->what());
      }
    }
  }
  return devices;
}

/// This command, with all that decides which plugins it finds.
std::string command_for(const Request& request) {
  std::string command;
  for (const char* const variable : {"TENSORYARD_CONFIG", "TENSORYARD_PLUGIN_PATH"}) {
    if (const char* const value = secure_getenv(variable)) {
      command += fmt::format("{}={} ", variable, shell_word(value));
    }
  }
  command += "tensoryard check";
  command += request.subject.empty() ? "" : fmt::format(" {}", shell_word(request.subject));
  command += request.with_fallback ? " --fallback" : "";
  return command + (request.config.empty() ? "" : " --config " + shell_word(request.config));
}

/// Checks the parts from number `first` on, counted over all devices.
void check_parts(const Request& request, int first, const std::function<void(const Event&)>& send) {
  const Runtime runtime = runtime_for(request);
  Words words = split(request.only_case, ' ');
  std::erase(words, "");
  int number = 0;
  for (const Device& device : devices_for(request, runtime)) {
    check::Checker checker(runtime, device, request.subject);
    checker.skips_fallback = !request.with_fallback;
    checker.command = command_for(request);
    checker.announce = [&](const std::string& command) {
      if (!checker.report().failures.empty()) {
        send({{"report", checker.take_report()}});
      }
      send({{"case", command}});
    };
    for (const std::string& part : words.empty() ? checker.parts() : Words{words[0]}) {
      if (number++ < first) {
        continue;
      }
      send({{"part", number - 1}, {"device", device.name()}});
      if (words.size() > 1) {
        checker.check_call(find_op(part), {words.begin() + 1, words.end()});
      } else {
        checker.check_part(part, request.rounds);
      }
      send({{"report", checker.take_report()}});
    }
  }
  send({{"done", true}});
}

/// Adds up the events, and prints the first few failures of each part as they come.
class Findings {
 public:
  explicit Findings(const Request& request) : request_(request) {}

  void take(const Event& event) {
    if (event.contains("case")) {
      command_ = event["case"];
    } else if (event.contains("part")) {
      part_ = event["part"];
      device_ = event["device"];
      command_ = command_for(request_);
      shown_ = 0;
    } else if (event.contains("report")) {
      add(event["report"]);
    } else if (event.contains("error")) {
      error_.emplace(event["code"], event["error"]);
    } else {
      is_done_ = true;
    }
  }

  /// After a child has ended: the part for the next one to start with, if any is left.
  std::optional<int> resume_after(const std::string& mishap) {
    if (error_) {
      throw Error(*error_);
    }
    const std::optional<int> part = is_done_ ? std::nullopt : std::exchange(part_, std::nullopt);
    if (!is_done_ || !mishap.empty()) {
      shown_ = 0;
      add({.failures = {
               fmt::format("{}\n  {}{}", part ? command_ : command_for(request_),
                           mishap.empty() ? "it ended the process" : mishap,
                           part ? "" : (is_done_ ? ", on its way out" : ", at the start"))}});
    }
    return part ? std::optional(*part + 1) : std::nullopt;
  }

  /// Prints the totals, and throws unless all is well.
  void conclude() const {
    Json json = Json::object();
    Report all;
    for (const auto& [device, report] : reports_) {
      json[device] = Json(Event(report));
      merge(all, report);
      if (!request_.as_json) {
        print_totals(device, report);
      }
    }
    if (request_.as_json) {
      print_json(json);
    }
    if (!all.failures.empty()) {
      throw Error(ErrorCode::backend, fmt::format("{} case{} failed", all.failures.size(),
                                                  all.failures.size() == 1 ? "" : "s"));
    }
    if (all.passed == 0 || (all.rows_reached == 0 && !all.unreached.empty())) {
      throw Error(ErrorCode::backend,
                  "nothing was checked: no case reached a row; one whose op, device or dtypes are "
                  "misspelt never matches");
    }
    if (!all.unreached.empty() && !request_.allows_unreached) {
      throw Error(ErrorCode::backend,
                  "some rows were not reached; try each with --case, then pass --allow-unreached. "
                  "The `prepare` of one for other hardware should give TY_ABSENT");
    }
  }

 private:
  static void merge(Report& total, const Report& more) {
    total.passed += more.passed;
    total.skipped += more.skipped;
    total.rows_reached += more.rows_reached;
    total.rows_absent += more.rows_absent;
    total.failures.append_range(more.failures);
    total.unreached.append_range(more.unreached);
  }

  static void print_totals(const std::string& device, const Report& report) {
    for (const std::string& row : report.unreached) {
      fmt::print("not reached on {}: {}\n", device, printable(row));
    }
    const std::size_t rows = report.rows_reached + report.unreached.size();
    fmt::print(
        "{}: {} passed, {} failed, {} skipped{}{}\n", device, report.passed, report.failures.size(),
        report.skipped,
        rows > 0 ? fmt::format("; {} of {} rows reached", report.rows_reached, rows) : "",
        report.rows_absent > 0 ? fmt::format("; {} for other hardware", report.rows_absent) : "");
  }

  void add(const Report& more) {
    merge(reports_[device_], more);
    for (const std::string& failure : more.failures) {
      if (!request_.as_json && shown_++ < 3) {
        fmt::print("{}\n", failure);
      }
    }
  }

  const Request& request_;
  std::map<std::string, Report> reports_;
  std::string device_ = "start";
  std::string command_;
  std::optional<int> part_;
  int shown_ = 0;
  bool is_done_ = false;
  std::optional<Error> error_;
};

}  // namespace

void check(const Request& request) {
  Findings findings(request);
  if (!request.only_case.empty()) {  // in this process, for a debugger
    check_parts(request, 0, [&](const Event& event) { findings.take(event); });
  }
  for (std::optional<int> first = 0; first && request.only_case.empty();) {
    const auto work = [&](const Send& send_line) {
      const auto send = [&](const Event& event) {
        send_line(event.dump(-1, ' ', false, Event::error_handler_t::replace));
      };
      if (const auto error = check::error_of([&] { check_parts(request, *first, send); })) {
        send({{"error", error->what()}, {"code", error->code()}});
      }
    };
    first = findings.resume_after(run_in_child(
        work, [&](const std::string& line) { findings.take(Event::parse(line)); },
        std::chrono::seconds(request.timeout)));
  }
  findings.conclude();
}

}  // namespace tensoryard::cli
