// What checking has found.
#pragma once

#include <optional>
#include <string>
#include <tensoryard/error.hpp>
#include <vector>

namespace tensoryard::check {

struct Report {
  int passed = 0;
  int skipped = 0;                    ///< only the CPU could run them
  std::vector<std::string> failures;  ///< each a command that shows it, and what went wrong
  int rows_reached = 0;
  int rows_absent = 0;                 ///< they are for other hardware
  std::vector<std::string> unreached;  ///< the rows that no case ran on
};

std::optional<Error> error_of(auto attempt) {
  try {
    attempt();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

}  // namespace tensoryard::check
