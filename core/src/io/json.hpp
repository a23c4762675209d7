// Reading JSON from a file as a series of items, in time and memory that its size bounds.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace tensoryard::internal {

struct JsonItem {
  enum class Kind : std::uint8_t { object, array, end, text, whole_number, null, other };

  /// The keys that lead to it, of which an array's are empty. An `end` has its container's.
  std::span<const std::string> path;
  Kind kind;
  std::string_view text;  ///< of a string, or how an `other` is written
  std::uint64_t whole_number = 0;
};

/// Calls `meet` for each item in order. Refuses invalid JSON, and any that is past the limits.
void walk_json(std::string_view text, const std::function<void(const JsonItem&)>& meet);

}  // namespace tensoryard::internal
