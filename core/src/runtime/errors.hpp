// Wording and raising errors.
#pragma once

#include <fmt/format.h>

#include <tensoryard/tensor.hpp>

namespace tensoryard::internal {

/// Runs the body of a public function, so that a full heap is an Error too. This costs nothing
/// until it happens.
template <class Body>
decltype(auto) minding_heap(Body body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    refuse_no_heap();
  }
}

[[noreturn]] void fail_with(ErrorCode code, fmt::string_view text, fmt::format_args args);

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code,
                                                 fmt::format_string<const Args&...> text,
                                                 const Args&... args) {
  fail_with(code, text, fmt::make_format_args(args...));
}

/// Raises what a plugin reported, after `context`.
[[noreturn]] void raise(TyStatus status, std::string_view context, TyError& error);

/// Calls a plugin function whose last parameter is a TyError*.
template <class Function, class... Args>
void call_plugin(std::string_view context, Function function, Args... args) {
  TyError error;
  error.message[0] = '\0';
  if (const TyStatus status = function(args..., &error); status != TY_OK) {
    raise(status, context, error);
  }
}

/// Advice for a name that is not among `known`: the nearest of them, or all if they are few.
std::string suggestion(std::string_view name, const std::vector<std::string_view>& known);

/// The names in a list with spaces, or any of `separators`, between them.
std::vector<std::string> split(std::string_view list, std::string_view separators = " ");

/// Formats a value through its to_string or name.
struct TextFormatter : fmt::formatter<std::string_view> {
  auto format(const auto& value, fmt::format_context& context) const {
    if constexpr (requires { name(value); }) {
      return formatter::format(name(value), context);
    } else {
      return formatter::format(to_string(value), context);
    }
  }
};

}  // namespace tensoryard::internal

template <>
struct fmt::formatter<tensoryard::Dtype> : tensoryard::internal::TextFormatter {};
template <>
struct fmt::formatter<tensoryard::Shape> : tensoryard::internal::TextFormatter {};
template <>
struct fmt::formatter<tensoryard::Tensor> : tensoryard::internal::TextFormatter {};
