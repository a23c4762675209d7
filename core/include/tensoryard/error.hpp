#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

/// Marks what the shared library exports.
#define TY_API __attribute__((visibility("default")))

namespace tensoryard {

enum class ErrorCode : std::uint8_t {
  argument,       ///< an unknown op or option, a missing operand, a tensor that is read-only
  shape,          ///< shapes, axes or views that do not fit
  dtype,          ///< a dtype of the wrong kind
  device,         ///< a device that is unknown, absent, or not the other operands'
  data,           ///< a value that the op refuses, such as an id out of range
  unsupported,    ///< no kernel, even after adapting the operands
  denied,         ///< the call needs a routing step that the config denies
  out_of_memory,  ///< on the host or a device
  device_lost,    ///< other devices still work
  backend,        ///< any other failure inside a plugin
  plugin,         ///< none was found, or a required one was refused
  config,
  file,
};

TY_API std::string_view name(ErrorCode code);

/// Every failure. The runtime stays usable after one.
class TY_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : runtime_error(message), code_(code) {}
  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

/// `text` with control characters and invalid UTF-8 escaped, so that a name from a file stays on
/// one line and cannot steer a terminal.
TY_API std::string printable(std::string_view text);

}  // namespace tensoryard
