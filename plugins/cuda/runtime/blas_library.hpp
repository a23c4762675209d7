// cuBLASLt's functions. The library is opened when a product first needs it: loading it takes
// longer than all the rest of a start, and many programs never call it.
#pragma once

#include <cublasLt.h>

namespace tensoryard::cuda {

class BlasLibrary {
 public:
  /// It stays loaded. A failure names the loader's reason, and the next call tries again.
  static const BlasLibrary& get();

 private:
  BlasLibrary() = default;
  static void* open();
  [[nodiscard]] void* find(const char* name) const;

  void* library_ = open();

 public:
#define TY_FUNCTION(name, function) \
  decltype(function)* const name = reinterpret_cast<decltype(function)*>(find(#function))
  TY_FUNCTION(create, cublasLtCreate);
  TY_FUNCTION(destroy, cublasLtDestroy);
  TY_FUNCTION(status_text, cublasLtGetStatusString);
  // The header's inline `Init` functions call these three, with the descriptor's size.
  TY_FUNCTION(init_layout, cublasLtMatrixLayoutInit_internal);
  TY_FUNCTION(init_operation, cublasLtMatmulDescInit_internal);
  TY_FUNCTION(init_preference, cublasLtMatmulPreferenceInit_internal);
  TY_FUNCTION(set_layout, cublasLtMatrixLayoutSetAttribute);
  TY_FUNCTION(set_operation, cublasLtMatmulDescSetAttribute);
  TY_FUNCTION(set_preference, cublasLtMatmulPreferenceSetAttribute);
  TY_FUNCTION(choose, cublasLtMatmulAlgoGetHeuristic);
  TY_FUNCTION(multiply, cublasLtMatmul);
#undef TY_FUNCTION
};

}  // namespace tensoryard::cuda
