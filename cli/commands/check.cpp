#include "check/checker.hpp"
#include "commands/commands.hpp"
#include "commands/output.hpp"

namespace tensoryard::cli {

void check(const Request& request) {
  Config config =
      request.config.empty() ? Config::from_environment() : Config::from_file(request.config);
  config.log = std::max(config.log, LogLevel::error);  // the cases take every step on purpose
  if (!request.subject.empty()) {
    config.require.push_back(request.subject);
    config.routes.insert(config.routes.begin(), {.backend = request.subject});
  }
  const Runtime runtime(config);
  Json json;
  int passed = 0;
  std::size_t failed = 0;
  for (const Device& device : request.subject.empty() ? std::vector{request.device_in(runtime)}
                                                      : request.devices_in(runtime)) {
    check::Checker checker(runtime, device, request.subject);
    for (const OpInfo* op : ops()) {
      checker.check_op(*op, request.rounds);
    }
    const check::Report& report = checker.report();
    passed += report.passed;
    failed += report.failures.size();
    json[device.name()] = {
        {"passed", report.passed}, {"skipped", report.skipped}, {"failures", report.failures}};
    if (!request.as_json) {
      for (const std::string& failure : report.failures) {
        fmt::print("{}\n", failure);
      }
      fmt::print("{}: {} passed, {} failed, {} skipped\n", device.name(), report.passed,
                 report.failures.size(), report.skipped);
    }
  }
  if (request.as_json) {
    print_json(json);
  }
  if (failed > 0 || passed == 0) {
    throw Error(ErrorCode::backend,
                failed > 0 ? fmt::format("{} cases failed", failed) : "no case reached the plugin");
  }
}

}  // namespace tensoryard::cli
