// The C API: errors and text.
#include "c_api/handles.hpp"

namespace tensoryard::internal {
namespace {

static_assert(TY_ERROR_FILE == 1 + static_cast<int>(ErrorCode::file));

struct WorkFailed : std::exception {
  explicit WorkFailed(TyCode code) : code(code) {}
  TyCode code;
};

thread_local std::array<char, 2048> last_error;

TyCode report(TyCode code, std::string_view text) noexcept {
  std::size_t length = std::min(text.size(), last_error.size() - 1);
  while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80) {
    --length;  // to the start of the character that would be cut
  }
  *std::copy_n(text.begin(), length, last_error.begin()) = '\0';
  return code;
}

}  // namespace

TyCode caught() noexcept {
  try {
    throw;
  } catch (const WorkFailed& failure) {
    return failure.code;
  } catch (const Error& error) {
    return report(1 + static_cast<TyCode>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return report(TY_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(TY_ERROR_BACKEND, error.what());
  } catch (...) {
    return report(TY_ERROR_BACKEND, "an unknown exception");
  }
}

TyCode give_text(char** result, const std::function<std::string()>& make) {
  return guarded([&] {
    char*& place = given(result, "the place for the result");
    const std::string text = make();
    place = new char[text.size() + 1]();
    text.copy(place, text.size());
  });
}

void run_work(TyWork work, void* context) {
  if (const TyCode code = given(work, "work")(context); code != TY_SUCCESS) {
    throw WorkFailed(code);
  }
}

}  // namespace tensoryard::internal

const char* ty_last_error() { return tensoryard::internal::last_error.data(); }

const char* ty_version() { return TY_VERSION; }

void ty_text_free(char* text) { delete[] text; }  // NOLINT(readability-non-const-parameter)
