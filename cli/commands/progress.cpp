#include "commands/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "commands/output.hpp"

namespace tensoryard::cli {
namespace {

constexpr const char* wipe_line = "\r\x1b[K";

/// A line that wrapped could not be drawn over.
std::size_t usable_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

}  // namespace

ProgressBar::ProgressBar() : has_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (next_drawing_ != start_) {
    std::fputs(wipe_line, stderr);
  }
}

void ProgressBar::show(std::int64_t done, std::int64_t total) {
  const Clock::time_point now = Clock::now();
  if (!has_terminal_ || done == 0 || (now < next_drawing_ && done < total)) {
    return;
  }
  next_drawing_ = now + std::chrono::milliseconds(100);
  constexpr int width = 30;
  const double share = static_cast<double>(done) / static_cast<double>(total);
  const auto left =
      std::chrono::duration_cast<std::chrono::seconds>((now - start_) * ((1 - share) / share))
          .count();
  const std::string line =
      fmt::format("{:3}% [{:{}}] {} of {}, {}:{:02} left", static_cast<int>(100 * share),
                  std::string(static_cast<std::size_t>(width * share), '#'), width, size_text(done),
                  size_text(total), left / 60, left % 60);
  std::fputs((wipe_line + line.substr(0, usable_columns())).c_str(), stderr);
}

}  // namespace tensoryard::cli
