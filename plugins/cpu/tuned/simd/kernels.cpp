#include "tuned/instruction_sets.hpp"
#include "tuned/simd/target.hpp"

namespace tensoryard::cpu::TY_ISA {
namespace {

void add_all(sdk::Kernels& kernels, bool has_bf16_dot) {
  add_products(kernels, has_bf16_dot);
  add_attention(kernels, has_bf16_dot);
  add_rotation(kernels);
  add_indexing(kernels);
  add_movement(kernels);
  add_arange(kernels);
  add_quantize(kernels);
  add_elementwise(kernels);
  add_modulation(kernels);
  add_norms(kernels);
  add_reductions(kernels);
  add_softmax(kernels);
  add_cumsum(kernels);
  add_sorting(kernels);
}

}  // namespace

void add_kernels(sdk::Kernels& kernels) { add_all(kernels, false); }

#if TY_AVX512
void add_kernels_with_bf16(sdk::Kernels& kernels) { add_all(kernels, true); }
#endif

}  // namespace tensoryard::cpu::TY_ISA
