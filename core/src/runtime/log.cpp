#include "runtime/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace tensoryard::internal {
namespace {

spdlog::level::level_enum to_spdlog(LogLevel level) {
  return level == LogLevel::off ? spdlog::level::off
                                : static_cast<spdlog::level::level_enum>(level);
}

class AppSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit AppSink(decltype(Config::log_sink) take) : take_(std::move(take)) {}

 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    take_(static_cast<LogLevel>(message.level), {message.payload.data(), message.payload.size()});
  }
  void flush_() override {}

 private:
  decltype(Config::log_sink) take_;
};

}  // namespace

Log::Log(const Config& config) {
  const spdlog::sink_ptr sink = config.log_sink
                                    ? spdlog::sink_ptr(std::make_shared<AppSink>(config.log_sink))
                                    : std::make_shared<spdlog::sinks::stderr_sink_mt>();
  logger_ = std::make_shared<spdlog::logger>("tensoryard", sink);
  logger_->set_pattern("%n: %l: %v");
  logger_->set_level(to_spdlog(config.log));
}

void Log::write(LogLevel level, std::string_view line) const {
  logger_->log(to_spdlog(level), "{}", printable(line));
}

bool Log::is_first_time(std::string key) {
  const std::scoped_lock lock(mutex_);
  return seen_.insert(std::move(key)).second;
}

}  // namespace tensoryard::internal
