// The calls of cuBLASLt that the plugin makes. They refuse what its header and
// manual rule out: other mixes of dtypes, short leading dimensions, and overstated alignment.
#include <cstring>

#include "executor/machine.hpp"
#include "executor/product.hpp"
#include "executor/threads.hpp"

using namespace executor;

namespace {

/// Also what an algorithm holds: it needs all that the search was allowed.
struct Preference {
  std::uint64_t workspace = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
};

template <class T, class Opaque>
T& inside(Opaque* opaque) {
  static_assert(sizeof(T) <= sizeof(Opaque));
  return *reinterpret_cast<T*>(opaque);
}

template <class T>
cublasStatus_t set(T& field, const void* value, std::size_t bytes) {
  field = bytes == sizeof(T) ? load<T>(value) : field;
  return bytes == sizeof(T) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit has its own style.

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "refused by the executor"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const cudaError_t error = Machine::enter(__func__, [&](Machine& machine) {
    *handle = &machine.blas_handles.emplace_back(cublasLtContext{Machine::current_device});
    ++machine.counts.live_objects;
    return cudaSuccess;
  });
  return error == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  Machine& machine = Machine::get();
  const std::scoped_lock lock(machine.mutex);
  require(!machine.is_unloading, "cuBLASLt was called after the runtime shut down");
  handle->device = -1;
  --machine.counts.live_objects;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout,
                                                 std::size_t /*size*/, cudaDataType type,
                                                 std::uint64_t rows, std::uint64_t columns,
                                                 std::int64_t pitch) {
  inside<Layout>(layout) = {type, rows, columns, pitch};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, std::size_t bytes) {
  auto& own = inside<Layout>(layout);
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return set(own.batch, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return set(own.batch_stride, value, bytes);
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, std::size_t /*size*/,
                                               cublasComputeType_t compute, cudaDataType_t scale) {
  inside<Operation>(operation) = {};
  return compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F ? CUBLAS_STATUS_SUCCESS
                                                              : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t bytes) {
  auto& own = inside<Operation>(operation);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return set(own.turns_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return set(own.turns_b, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return set(own.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return set(own.bias, value, bytes);
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference,
                                                     std::size_t /*size*/) {
  inside<Preference>(preference) = {};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, std::size_t bytes) {
  auto& own = inside<Preference>(preference);
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return set(own.workspace, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return set(own.reductions, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return set(own.alignments[0], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return set(own.alignments[1], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return set(own.alignments[2], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return set(own.alignments[3], value, bytes);
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
    cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t preference, int /*wanted*/, cublasLtMatmulHeuristicResult_t* results,
    int* found) {
  const Product product{inside<Operation>(operation), inside<Layout>(a), inside<Layout>(b),
                        inside<Layout>(d)};
  const cudaDataType type = product.a.type;
  const int architecture = Machine::get().setup.devices[handle->device].architecture;
  *found = static_cast<int>(product.b.type == type && (type != CUDA_R_16BF || architecture >= 80) &&
                            (product.d.type == type || product.d.type == CUDA_R_32F));
  inside<Preference>(&results->algo) = inside<Preference>(preference);
  return product.is_valid() ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a_data, cublasLtMatrixLayout_t a,
                              const void* b_data, cublasLtMatrixLayout_t b, const void* beta,
                              const void* c_data, cublasLtMatrixLayout_t c, void* d_data,
                              cublasLtMatrixLayout_t d, const cublasLtMatmulAlgo_t* algorithm,
                              void* workspace, std::size_t workspace_bytes, cudaStream_t stream) {
  const auto needs = load<Preference>(algorithm);
  const auto is_aligned = [](const void* data, std::uint32_t bytes) {
    return reinterpret_cast<std::uintptr_t>(data) % bytes == 0;
  };
  require(load<float>(alpha) == 1 && c_data == d_data && c == d, "only D += A·B is modelled");
  require(handle->device == Machine::current_device, "a cuBLASLt handle is another device's");
  require(is_aligned(a_data, needs.alignments[0]) && is_aligned(b_data, needs.alignments[1]) &&
              is_aligned(c_data, needs.alignments[2]) && is_aligned(d_data, needs.alignments[3]) &&
              is_aligned(workspace, 256) && workspace_bytes >= needs.workspace,
          "a cuBLASLt algorithm lacks the alignment or the workspace that it was promised");
  const Product product{inside<Operation>(operation), inside<Layout>(a), inside<Layout>(b),
                        inside<Layout>(d)};
  const cudaError_t error = Machine::enter(__func__, [&](Machine& machine) {
    ++machine.counts.products;
    return machine.submit_kernel(stream, [=, beta = load<float>(beta)] {
      executor::await_turn();
      // Spoils both ends of the workspace, where a neighbour in the scratch would overlap it.
      constexpr std::size_t spoiled = 4096;
      std::memset(workspace, 0xff, spoiled);
      std::memset(static_cast<std::byte*>(workspace) + workspace_bytes - spoiled, 0xff, spoiled);
      product.run(a_data, b_data, beta, d_data);
    });
  });
  return error == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
