// What the rows for linear, matmul and moe_linear share.
#pragma once

#include "kernels/blocks.hpp"
#include "kernels/plan.hpp"
#include "kernels/rows.hpp"

namespace tensoryard::vulkan {

/// The batches of a `moe_linear`, in device memory: products/routes.glsl.
struct Routes {
  Address batches, places;
  std::int64_t batch_count, expert_stride;
};

/// result[..., M, N] = x[..., M, K] times the transpose of w[..., N, K], plus bias. With routes,
/// x and the result have a row for each id, and w is the first expert.
struct Factors {
  sdk::View x, w, bias, result;
  std::optional<Routes> routes;
};

/// x itself, or a copy of its distinct rows that the plan's shader reads faster.
TyTensor ready_x(Job& job, const Plan& plan, sdk::View x);

void multiply(Job& job, const Plan& plan, const Factors& factors);

/// Adds a row for dense weights, and one for each packing of quantized ones with this layout.
void add_product_rows(sdk::Kernels& kernels, sdk::Kernel row, std::uint32_t block_layout);

}  // namespace tensoryard::vulkan
