// Moving tensors between devices, with no help from a kernel on the far side.
#pragma once

#include "tensor/storage.hpp"

namespace tensoryard::internal {

/// The values of an unpacked tensor on another device. Only the rows that a view covers move.
Tensor moved(const Tensor& tensor, const DevicePointer& target);

/// Copies between unpacked tensors of one shape and dtype on different devices.
void copy_across(const Tensor& source, const Tensor& target);

}  // namespace tensoryard::internal
