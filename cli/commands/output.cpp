#include "commands/output.hpp"

namespace tensoryard::cli {

void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(-1, ' ', true, Json::error_handler_t::replace));
}

Json to_json(const Shape& shape) { return std::vector(shape.begin(), shape.end()); }

void print_table(const std::vector<Words>& rows) {
  constexpr std::size_t widest = 60;  // so that one long name does not push all rows out
  std::vector<std::size_t> widths;
  for (const Words& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], std::min(row[column].size(), widest));
    }
  }
  for (const Words& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("{:{}}", printable(row[column]), widths[column] + 1) + " ";
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string size_text(std::int64_t bytes) {
  auto size = static_cast<double>(bytes);
  for (const char* const unit : {"B", "KiB", "MiB", "GiB"}) {
    if (size < 1024) {
      return fmt::format("{:.4g} {}", size, unit);
    }
    size /= 1024;
  }
  return fmt::format("{:.4g} TiB", size);
}

}  // namespace tensoryard::cli
