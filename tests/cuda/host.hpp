// Tensors on the CPU, to compare a device's results with.
#pragma once

#include "support/support.hpp"

namespace tensoryard::test {

inline Tensor on_host(const Shape& shape, Dtype dtype = f32) {
  return normal(shape, dtype, runtime().cpu());
}
inline Tensor exact(const Tensor& tensor) { return cast(tensor, {.dtype = f64}); }

}  // namespace tensoryard::test
