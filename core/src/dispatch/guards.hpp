// Memory in which an element left unwritten, or a write out of bounds, shows. See GuardScope.
#pragma once

#include "tensor/storage.hpp"

namespace tensoryard::internal {

class Guards {
 public:
  /// As `allocate_packed`.
  Tensor allocate(const Shape& shape, Dtype dtype, const DevicePointer& device, std::int64_t bytes);
  [[nodiscard]] std::string trespass() const;

 private:
  std::vector<Tensor> made_;  // each an alias of the middle of a larger storage
};

}  // namespace tensoryard::internal
