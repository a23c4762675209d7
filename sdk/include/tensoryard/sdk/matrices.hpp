// What the kernels of products ask of a view.
#pragma once

#include <optional>
#include <tensoryard/sdk/walk.hpp>

namespace tensoryard::sdk {

/// [..., K] as [M, K], if its rows are evenly spaced.
inline std::optional<TyTensor> folded(View view) {
  const auto rows = walk(view.without_last());
  if (rows.row_length() != rows.count()) {
    return std::nullopt;
  }
  TyTensor matrix = view.raw();
  matrix.rank = 2;
  matrix.shape[0] = rows.count();
  matrix.shape[1] = view.extent(-1);
  matrix.strides[0] = rows.steps()[0];
  matrix.strides[1] = view.stride(-1);
  return matrix;
}

/// The last two axes, at index 0 of the others.
inline TyTensor first_matrix(View view) {
  TyTensor matrix = view.raw();
  matrix.rank = 2;
  std::copy_n(view.raw().shape + view.rank() - 2, 2, matrix.shape);
  std::copy_n(view.raw().strides + view.rank() - 2, 2, matrix.strides);
  return matrix;
}

/// Whether each row is made of whole runs of `length` dense elements, which start on its multiples.
inline bool is_in_runs(View view, std::int64_t length) {
  bool holds = view.rank() > 0 && view.stride(-1) == 1 && view.extent(-1) % length == 0 &&
               view.offset() % length == 0;
  for (int axis = 0; axis < view.rank() - 1; ++axis) {
    holds &= view.extent(axis) == 1 || view.stride(axis) % length == 0;
  }
  return holds;
}

}  // namespace tensoryard::sdk
