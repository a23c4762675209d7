#pragma once

#include <tensoryard/tensor.hpp>

namespace tensoryard::internal {

/// The same view of a plain copy of a packed storage; any other tensor as it is.
Tensor unpacked(const Tensor& tensor);

/// Lets go of a mapped tensor's pages. The file still backs them, so they come back if read again.
void evict_mapped_pages(const Tensor& contiguous);

}  // namespace tensoryard::internal
