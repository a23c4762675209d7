// Dense products on cuBLASLt.
#pragma once

#include <cublasLt.h>

#include <cstddef>
#include <tensoryard/dtype.hpp>

namespace tensoryard::cuda {

/// A batch of f16, bf16 or f32 matrices. Strides count elements.
struct Matrices {
  std::byte* data;
  Dtype dtype;
  std::int64_t rows, columns;
  bool is_column_major;
  std::int64_t pitch;  ///< between rows or, if column-major, between columns
  std::int64_t batch_stride = 0;
};

/// result = a·b, plus a bias or plus what the result holds. The result is row-major. It has the
/// dtype that a and b share, or f32.
struct Gemm {
  Matrices a, b, result;
  std::int32_t batch = 1;
  const std::byte* bias = nullptr;  ///< contiguous, in the result's dtype
  bool accumulates = false;
};

class Blas {
 public:
  explicit Blas(int architecture);
  ~Blas();
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;

  /// Sums in f32, in a fixed order.
  void run(const Gemm& gemm, std::byte* workspace, cudaStream_t stream) const;

  const std::size_t workspace_bytes;

 private:
  cublasLtHandle_t handle_ = nullptr;
};

}  // namespace tensoryard::cuda
