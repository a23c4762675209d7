// What cublasLtMatmul computes, as plain loops.
#pragma once

#include <cublasLt.h>

#include <tensoryard/sdk/floats.hpp>
#include <utility>
#include <vector>

namespace executor {

using tensoryard::sdk::load;
using tensoryard::sdk::store;

/// Column-major.
struct Layout {
  cudaDataType type;
  std::uint64_t rows, columns;
  std::int64_t pitch;
  std::int32_t batch = 1;
  std::int64_t batch_stride = 0;

  [[nodiscard]] std::int64_t size() const { return type == CUDA_R_32F ? 4 : 2; }

  [[nodiscard]] std::byte* at(const void* data, std::int64_t matrix, std::uint64_t row,
                              std::uint64_t column) const {
    return static_cast<std::byte*>(const_cast<void*>(data)) +
           (size() * ((matrix * batch_stride) + row + (column * pitch)));
  }

  [[nodiscard]] float read(const std::byte* element) const {
    if (type == CUDA_R_32F) {
      return load<float>(element);
    }
    return type == CUDA_R_16F ? static_cast<float>(load<tensoryard::Float16>(element))
                              : static_cast<float>(load<tensoryard::Bfloat16>(element));
  }

  void write(std::byte* element, float value) const {
    if (type == CUDA_R_32F) {
      store(element, value);
    } else {
      store(element, type == CUDA_R_16F ? tensoryard::Float16(value).bits
                                        : tensoryard::Bfloat16(value).bits);
    }
  }

  /// Its columns, or its rows, one after another.
  [[nodiscard]] std::vector<float> lines(const void* data, std::int64_t matrix,
                                         bool by_column) const {
    std::vector<float> values(rows * columns);
    for (std::uint64_t column = 0; column < columns; ++column) {
      for (std::uint64_t row = 0; row < rows; ++row) {
        values[by_column ? (column * rows) + row : (row * columns) + column] =
            read(at(data, matrix, row, column));
      }
    }
    return values;
  }
};

struct Operation {
  std::int32_t turns_a = CUBLAS_OP_N, turns_b = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const std::byte* bias = nullptr;
};

struct Product {
  Operation operation;
  Layout a, b, d;

  [[nodiscard]] std::uint64_t depth() const {
    return operation.turns_a == CUBLAS_OP_T ? a.rows : a.columns;
  }

  [[nodiscard]] bool is_valid() const {
    const bool turns_b = operation.turns_b == CUBLAS_OP_T;
    const auto fits = [&](const Layout& layout) {
      return std::cmp_greater_equal(layout.pitch, layout.rows) &&
             layout.rows * layout.columns > 0 && layout.batch == d.batch &&
             layout.batch_stride >= 0;
    };
    return fits(a) && fits(b) && fits(d) && a.rows * a.columns == d.rows * depth() &&
           (turns_b ? b.columns : b.rows) == depth() && (turns_b ? b.rows : b.columns) == d.columns;
  }

  void run(const void* a_data, const void* b_data, float beta, void* d_data) const {
    const std::uint64_t k = depth();
    for (std::int64_t matrix = 0; matrix < d.batch; ++matrix) {
      const std::vector<float> left = a.lines(a_data, matrix, operation.turns_a == CUBLAS_OP_T);
      const std::vector<float> right = b.lines(b_data, matrix, operation.turns_b == CUBLAS_OP_N);
      for (std::uint64_t at = 0; at < d.rows * d.columns; ++at) {
        const std::uint64_t row = at % d.rows;
        std::byte* const element = d.at(d_data, matrix, row, at / d.rows);
        double sum = beta != 0 ? beta * d.read(element) : 0;
        sum += operation.epilogue == CUBLASLT_EPILOGUE_BIAS
                   ? d.read(d.at(operation.bias, 0, row, 0))
                   : 0;
        for (std::uint64_t term = 0; term < k; ++term) {
          sum += double{left[(row * k) + term]} * right[(at / d.rows * k) + term];
        }
        d.write(element, static_cast<float>(sum));
      }
    }
  }
};

}  // namespace executor
