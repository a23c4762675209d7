#include "runtime/errors.hpp"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/locale/utf.hpp>
#include <numeric>
#include <utility>

namespace tensoryard {

std::string_view name(ErrorCode code) {
  constexpr std::array names{"argument",    "shape",  "dtype",         "device",      "data",
                             "unsupported", "denied", "out_of_memory", "device_lost", "backend",
                             "plugin",      "config", "file"};
  return names.at(static_cast<std::size_t>(code));
}

std::string printable(std::string_view text) {
  std::string shown;
  for (const char* next = text.begin(); next != text.end();) {
    const char* const first = next;
    const auto point = boost::locale::utf::utf_traits<char>::decode(next, text.end());
    // These end a line, or change the direction of what follows.
    const bool is_layout =
        (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    if (point < 0x20 || (point >= 0x7f && point < 0xa0) || is_layout || point > 0x10ffff) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(*first));
      next = first + 1;
    } else {
      shown.append(first, next);
    }
  }
  return shown;
}

namespace internal {
namespace {

// Made ahead of need. A copy shares its text.
const Error no_heap(ErrorCode::out_of_memory, "the host is out of memory");

/// Swapping two neighbours is one edit.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  std::vector<std::size_t> above;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const std::vector<std::size_t> two_above = std::exchange(above, row);
    ++row[0];
    for (std::size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({above[j] + (a[i] == b[j] ? 0 : 1), above[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j]) {
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

void refuse_no_heap() { throw Error(no_heap); }

void fail_with(ErrorCode code, fmt::string_view text, fmt::format_args args) {
  throw minding_heap([&] { return Error(code, printable(fmt::vformat(text, args))); });
}

void raise(TyStatus status, std::string_view context, TyError& error) {
  const ErrorCode code = [status] {
    switch (status) {
      case TY_BAD_DATA: return ErrorCode::data;
      case TY_NO_MEMORY: return ErrorCode::out_of_memory;
      case TY_DEVICE_LOST: return ErrorCode::device_lost;
      case TY_ABSENT: return ErrorCode::device;
      default: return ErrorCode::backend;
    }
  }();
  error.message[sizeof error.message - 1] = '\0';
  fail(code, "{}: {}", context,
       error.message[0] != '\0' ? error.message : "the plugin failed and gave no reason");
}

std::string suggestion(std::string_view name, const std::vector<std::string_view>& known) {
  constexpr std::size_t compared = 128;  // letters; bounds the work on names from a file
  if (known.empty()) {
    return "there are none";
  }
  const auto distance = [&](std::string_view other) {
    return edit_distance(name.substr(0, compared), other.substr(0, compared));
  };
  const std::string_view nearest = std::ranges::min(known, {}, distance);
  if (distance(nearest) > std::max<std::size_t>(2, name.size() / 3) && known.size() <= 16) {
    return fmt::format("expected one of: {}", fmt::join(known, ", "));
  }
  return fmt::format("did you mean '{}'?", nearest);
}

std::vector<std::string> split(std::string_view list, std::string_view separators) {
  std::vector<std::string> names;
  boost::split(names, list, boost::is_any_of(separators));
  std::erase(names, "");
  return names;
}

}  // namespace internal
}  // namespace tensoryard
