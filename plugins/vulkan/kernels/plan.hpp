// Which shader makes a product, and in tiles of what size.
#pragma once

#include "kernels/job.hpp"

namespace tensoryard::vulkan {

struct Plan {
  const Shader* shader;
  std::uint32_t threads;
  std::uint32_t rows, columns;             ///< of a workgroup's tile of the result
  std::array<std::uint32_t, 6> constants;  ///< the shader's own
  std::int64_t depth = 32768;              ///< the most of K in one launch, which keeps sums short
  std::optional<Dtype> x_dtype;            ///< that x should first be cast to

  /// For so many products, of `rows` rows of x each, by w[..., N, K].
  static Plan of(const Features& features, std::int64_t products, std::int64_t rows, sdk::View x,
                 sdk::View w);
};

}  // namespace tensoryard::vulkan
