#include "runtime/blas_library.hpp"

#include <dlfcn.h>

#include <tensoryard/sdk/failure.hpp>

namespace tensoryard::cuda {
namespace {

void* found(void* address) {
  if (address == nullptr) {
    const char* const reason = dlerror();  // NOLINT(concurrency-mt-unsafe): it is this thread's
    throw sdk::Failure(TY_FAILED, std::string("cannot load cuBLASLt, which this product needs: ") +
                                      (reason != nullptr ? reason : "a function is null"));
  }
  return address;
}

}  // namespace

const BlasLibrary& BlasLibrary::get() {
  static const BlasLibrary library;
  return library;
}

// By its soname, so that the loader looks where it would for a linked library, and shares a copy
// that the app has loaded.
void* BlasLibrary::open() { return found(dlopen(TY_CUBLASLT_SONAME, RTLD_NOW | RTLD_LOCAL)); }

void* BlasLibrary::find(const char* name) const { return found(dlsym(library_, name)); }

}  // namespace tensoryard::cuda
