// cuBLASLt is column-major, and a row-major matrix is its transpose in that order. So it is asked
// for resultᵀ = bᵀ·aᵀ: our b is its A, and our a is its B.
#include "runtime/blas.hpp"

#include "runtime/blas_library.hpp"
#include "runtime/driver.hpp"

namespace tensoryard::cuda {
namespace {

const BlasLibrary& library() { return BlasLibrary::get(); }

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) [[likely]] {
    return;
  }
  // cuBLASLt does not tell a lost device from its own failures, and its errors never show in our
  // copy of the runtime. So this asks with a call that is harmless during a capture.
  cudaEvent_t made = nullptr;
  const cudaError_t error = cudaEventCreateWithFlags(&made, cudaEventDisableTiming);
  const Event probe(made);
  if (status_of(error) == TY_DEVICE_LOST) {
    cuda::check(error, "multiply");
  }
  throw sdk::Failure(status == CUBLAS_STATUS_ALLOC_FAILED ? TY_NO_MEMORY : TY_FAILED,
                     std::string("cuBLASLt: ") + library().status_text(status));
}

template <class Descriptor, class Attribute>
void set(cublasStatus_t (*setter)(Descriptor*, Attribute, const void*, std::size_t),
         Descriptor& descriptor, Attribute attribute, auto value) {
  check(setter(&descriptor, attribute, static_cast<const void*>(&value), sizeof value));
}

cudaDataType type_of(Dtype dtype) {
  if (dtype == f32) {
    return CUDA_R_32F;
  }
  return dtype == bf16 ? CUDA_R_16BF : CUDA_R_16F;
}

cublasLtMatrixLayoutOpaque_t layout_of(const Matrices& matrices, std::int32_t batch) {
  const auto [inner, outer] = matrices.is_column_major ? std::pair(matrices.rows, matrices.columns)
                                                       : std::pair(matrices.columns, matrices.rows);
  cublasLtMatrixLayoutOpaque_t layout;
  check(library().init_layout(&layout, sizeof layout, type_of(matrices.dtype), inner, outer,
                              matrices.pitch));
  if (batch > 1) {
    const auto setter = library().set_layout;
    set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.batch_stride);
  }
  return layout;
}

cublasLtMatmulDescOpaque_t operation_of(const Gemm& gemm) {
  const auto turn = [](const Matrices& matrices) -> std::int32_t {
    return matrices.is_column_major ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  cublasLtMatmulDescOpaque_t operation;
  check(library().init_operation(&operation, sizeof operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const auto setter = library().set_operation;
  set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSA, turn(gemm.b));
  set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSB, turn(gemm.a));
  if (gemm.bias != nullptr) {
    set(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, std::uint32_t{CUBLASLT_EPILOGUE_BIAS});
    set(setter, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, gemm.bias);
  }
  return operation;
}

/// The largest power of two, up to 256, that every row or column starts on.
std::uint32_t alignment_of(const Matrices& matrices) {
  const std::uint64_t bits = reinterpret_cast<std::uintptr_t>(matrices.data) | 256U |
                             byte_size(matrices.dtype, matrices.pitch | matrices.batch_stride);
  return static_cast<std::uint32_t>(bits & -bits);
}

cublasLtMatmulPreferenceOpaque_t preference_of(const Gemm& gemm, std::uint64_t workspace_bytes) {
  cublasLtMatmulPreferenceOpaque_t preference;
  check(library().init_preference(&preference, sizeof preference));
  const auto setter = library().set_preference;
  set(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  // The other ways to split K keep their partial sums in the result's dtype.
  set(setter, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(gemm.b));
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(gemm.a));
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(gemm.result));
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(gemm.result));
  return preference;
}

}  // namespace

Blas::Blas(int architecture) : workspace_bytes((architecture >= 90 ? 32U : 4U) << 20) {
  check(library().create(&handle_));
}

// Once the exiting process has shut the runtime down, cuBLASLt's own state is gone too.
Blas::~Blas() {
  if (int device = 0; cudaGetDevice(&device) != cudaErrorCudartUnloading) {
    library().destroy(handle_);
  }
}

void Blas::run(const Gemm& gemm, std::byte* workspace, cudaStream_t stream) const {
  auto operation = operation_of(gemm);
  auto preference = preference_of(gemm, workspace_bytes);
  auto a = layout_of(gemm.a, gemm.batch);
  auto b = layout_of(gemm.b, gemm.batch);
  auto result = layout_of(gemm.result, gemm.batch);

  cublasLtMatmulHeuristicResult_t best{};  // cuBLASLt caches this search
  int found = 0;
  check(library().choose(handle_, &operation, &b, &a, &result, &result, &preference, 1, &best,
                         &found));
  check(found > 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED);

  const float alpha = 1;
  const float beta = gemm.accumulates ? 1 : 0;
  check(library().multiply(handle_, &operation, &alpha, gemm.b.data, &b, gemm.a.data, &a, &beta,
                           gemm.result.data, &result, gemm.result.data, &result, &best.algo,
                           workspace, workspace_bytes, stream));
}

}  // namespace tensoryard::cuda
