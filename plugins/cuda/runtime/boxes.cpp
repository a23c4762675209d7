#include "runtime/boxes.hpp"

#include <array>

#include "runtime/driver.hpp"

namespace tensoryard::cuda {
namespace {

/// The plugin does not link the driver, so that it loads where there is none.
auto* find_encoder() {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                         cudaEnableDefault),
        "find cuTensorMapEncodeTiled");
  return reinterpret_cast<decltype(cuTensorMapEncodeTiled)*>(function);
}

}  // namespace

CUtensorMap boxes_of(sdk::View matrix, int rows) {
  static auto* const encode = find_encoder();
  const std::array extents{cuuint64_t(matrix.extent(1)), cuuint64_t(matrix.extent(0))};
  const cuuint64_t pitch = matrix.stride(0) * sizeof(std::uint16_t);
  const std::array box{cuuint32_t{64}, cuuint32_t(rows)};
  const std::array<cuuint32_t, 2> steps{1, 1};
  CUtensorMap boxes;
  const CUresult error = encode(
      &boxes, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, matrix.at(matrix.offset()), extents.data(), &pitch,
      box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (error != CUDA_SUCCESS) {
    throw sdk::Failure(TY_FAILED, "cannot describe a matrix to the GPU (CUDA driver error " +
                                      std::to_string(error) + ")");
  }
  return boxes;
}

}  // namespace tensoryard::cuda
