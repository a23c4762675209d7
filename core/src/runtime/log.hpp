// A runtime's private logger.
#pragma once

#include <memory>
#include <mutex>
#include <tensoryard/config.hpp>
#include <unordered_set>

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace tensoryard::internal {

class Log {
 public:
  explicit Log(const Config& config);

  void write(LogLevel level, std::string_view line) const;
  /// True once for each key.
  bool is_first_time(std::string key);

 private:
  std::shared_ptr<spdlog::logger> logger_;
  std::mutex mutex_;
  std::unordered_set<std::string> seen_;
};

}  // namespace tensoryard::internal
