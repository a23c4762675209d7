#include "runtime/boxes.hpp"

#include <array>
#include <tensoryard/sdk/kernel.hpp>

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

bool has_boxes(sdk::View view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t extent = view.extent(axis);
    const bool steps = axis + 1 < view.rank() && extent > 1;
    if (extent < 1 || extent > INT32_MAX ||
        (steps && (view.stride(axis) < view.extent(-1) || view.stride(axis) >= 1LL << 39))) {
      return false;
    }
  }
  return true;
}

CUtensorMap boxes_of(sdk::View view, int rows) {
  static auto* const encode = find_encoder();
  std::array<cuuint64_t, 4> extents{};
  std::array<cuuint64_t, 4> pitches{};  // the driver takes none for the columns
  for (int axis = 0; axis < view.rank(); ++axis) {
    extents[axis] = view.extent(-1 - axis);
    pitches[axis] = sizeof(std::uint16_t) * (extents[axis] > 1 ? view.stride(-1 - axis)
                                                               : sdk::round_up(view.extent(-1), 8));
  }
  const std::array<cuuint32_t, 4> box{64, cuuint32_t(rows), 1, 1};
  const std::array<cuuint32_t, 4> steps{1, 1, 1, 1};
  CUtensorMap boxes;
  const CUresult error =
      encode(&boxes, CU_TENSOR_MAP_DATA_TYPE_UINT16, view.rank(), view.at(view.offset()),
             extents.data(), &pitches[1], box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
             CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (error != CUDA_SUCCESS) {
    throw sdk::Failure(TY_FAILED, "cannot describe a matrix to the GPU (CUDA driver error " +
                                      std::to_string(error) + ")");
  }
  return boxes;
}

}  // namespace tensoryard::cuda
