// moe_linear, as one `linear` for each expert in use, on the rows that name it.
#pragma once

#include "tuned/product/product.hpp"

namespace tensoryard::cpu {

/// Declines if `linear` would decline any expert.
std::optional<int64_t> prepare_experts(const Call& call, const ProductTools& tools);
void run_experts(const Call& call, const ProductTools& tools);

}  // namespace tensoryard::cpu
