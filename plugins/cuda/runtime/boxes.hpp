// Describing a matrix to the tensor memory accelerator.
#pragma once

#include <cuda.h>

#include <tensoryard/sdk/view.hpp>

namespace tensoryard::cuda {

/// A matrix of 16-bit floats, or two more axes of them, as boxes of `rows` by 64 columns, for
/// `ptx::copy_box`. They arrive in the 128-byte swizzle, with zeros for what lies outside. Each row
/// must be dense and start on 16 bytes, and the view must pass `has_boxes`.
CUtensorMap boxes_of(sdk::View view, int rows);

/// Whether no axis is empty, too long, or runs backwards, and each steps over a whole row.
bool has_boxes(sdk::View view);

}  // namespace tensoryard::cuda
