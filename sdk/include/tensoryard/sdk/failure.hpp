// Errors inside a plugin: thrown as exceptions, and turned into statuses at the ABI.
#pragma once

#include <tensoryard/plugin.h>

#include <cstdint>
#include <cstdio>
#include <new>
#include <stdexcept>
#include <string>

namespace tensoryard::sdk {

struct Failure : std::runtime_error {
  Failure(TyStatus status, const std::string& reason) : runtime_error(reason), status(status) {}
  TyStatus status;
};

/// The same words on every backend. `position` counts ids in row-major order.
inline Failure bad_id(std::int64_t position, std::int64_t value, std::int64_t rows) {
  return {TY_BAD_DATA, "the id at position " + std::to_string(position) + " is " +
                           std::to_string(value) + "; it must be in [0, " + std::to_string(rows) +
                           ")"};
}

inline Failure unquantizable(std::int64_t row) {
  return {TY_BAD_DATA,
          "row " + std::to_string(row) +
              " of x holds NaN, infinity or a value too large for the format's scales, "
              "or has an importance that is negative or not finite"};
}

/// Runs `body`, and reports whatever it throws.
template <class Body>
TyStatus guard(TyError* error, Body body) noexcept {
  const auto report = [error](TyStatus status, const char* reason) {
    std::snprintf(error->message, sizeof error->message, "%s", reason);
    return status;
  };
  try {
    body();
    return TY_OK;
  } catch (const Failure& failure) {
    return report(failure.status, failure.what());
  } catch (const std::bad_alloc&) {
    return report(TY_NO_MEMORY, "out of memory");
  } catch (const std::exception& exception) {
    return report(TY_FAILED, exception.what());
  }
}

}  // namespace tensoryard::sdk
