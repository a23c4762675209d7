// Describing a matrix to the tensor memory accelerator.
#pragma once

#include <cuda.h>

#include <tensoryard/sdk/view.hpp>

namespace tensoryard::cuda {

/// A matrix of 16-bit floats as boxes of `rows` by 64 columns, for `ptx::copy_box`. They arrive in
/// the 128-byte swizzle, with zeros for what lies outside. Each row must be dense, and start on 16
/// bytes after the end of the row before.
CUtensorMap boxes_of(sdk::View matrix, int rows);

}  // namespace tensoryard::cuda
