#pragma once

#include <tensoryard/tensor.hpp>

namespace tensoryard::internal {

/// The same view of a plain copy of a packed storage; any other tensor as it is.
Tensor unpacked(const Tensor& tensor);

}  // namespace tensoryard::internal
