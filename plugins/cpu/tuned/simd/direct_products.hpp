// Products of plain dense operands for which making panels and records would cost more than the
// arithmetic. They sum in f32, and need no scratch.
#pragma once

#include "tuned/product/problem.hpp"
#include "tuned/simd/target.hpp"

namespace tensoryard::cpu::TY_ISA {

using DirectProduct = void (*)(const Call& call, const Problem& problem);

/// Each gives null for a problem that it does not suit.
DirectProduct small_product_for(const Problem& problem);
DirectProduct vector_product_for(const Problem& problem);

}  // namespace tensoryard::cpu::TY_ISA
