// The rows of linear, matmul and moe_linear, and the packing that they like.
#include "tuned/product/experts.hpp"
#include "tuned/simd/target.hpp"

namespace tensoryard::cpu::TY_ISA {
namespace {

/// Weights with no engine of their own are converted to f32 as their panels are made.
ProductTools tools_for(const Call& call, bool has_bf16_dot) {
  const Dtype dtype = call.operand(1).dtype();
  const bool is_fast = call.option(0).integer != 0;
  const Engine* const engine = dtype == bf16
                                   ? &bf16_engine(has_bf16_dot)
                                   : block_engine(dtype, call.operand(1).is_packed(), is_fast);
  ProductTools tools{.engine = engine != nullptr ? *engine : f32_engine(),
                     .dots = dots_for(dtype),
                     .convert = convert};
  if (has_bf16_dot && is_quantized(dtype) && !is_fast) {
    tools.wide = &bf16_engine(true);
    tools.widening = tools.engine.to_bf16;
  } else {
    tools.wide = tools.engine.wider;
    tools.widening = tools.engine.to_wider;
  }
  return tools;
}

template <ProductOp Op, bool HasBf16Dot>
sdk::Kernel row(const sdk::Rule& weights) {
  return {
      .op = Op == ProductOp::linear ? "linear" : "matmul",
      .operands = {stageable_floats(), weights, stageable_floats()},
      .result = vector_floats(),
      .options = "precision",
      .prepare =
          [](const Call& call) { return prepare_product(call, Op, tools_for(call, HasBf16Dot)); },
      .run = [](const Call& call) { run_product(call, Op, tools_for(call, HasBf16Dot)); },
      .variant = weights.packing != nullptr ? "packed" : nullptr};
}

template <bool HasBf16Dot>
sdk::Kernel experts_row(const sdk::Rule& weights) {
  return {.op = "moe_linear",
          .operands = {stageable_floats(), weights, sdk::any_integer},
          .result = vector_floats(),
          .options = "precision",
          .prepare =
              [](const Call& call) { return prepare_experts(call, tools_for(call, HasBf16Dot)); },
          .run = [](const Call& call) { run_experts(call, tools_for(call, HasBf16Dot)); },
          .variant = weights.packing != nullptr ? "packed" : nullptr};
}

template <bool HasBf16Dot>
void add_rows(sdk::Kernels& kernels) {
  const sdk::Rule packable =
      sdk::Rule::where([](Dtype dtype) { return packer_for(dtype) != nullptr; });
  kernels.add(row<ProductOp::linear, HasBf16Dot>(packable.with(TY_WHOLE_ROWS, packing_name)));
  kernels.add(experts_row<HasBf16Dot>(packable.with(TY_WHOLE_ROWS, packing_name)));
  // The second of each pair takes, dequantized, the views that the first declines.
  for (const sdk::Rule& weights : {stageable_floats() | sdk::any_quantized, sdk::Rule{f32}}) {
    kernels.add(row<ProductOp::linear, HasBf16Dot>(weights));
    kernels.add(row<ProductOp::matmul, HasBf16Dot>(weights));
    kernels.add(experts_row<HasBf16Dot>(weights));
  }
}

}  // namespace

const Engine* packer_for(Dtype dtype) {
  if (dtype == f32) {
    return &f32_engine();
  }
  return dtype == bf16 ? &bf16_engine(false) : block_engine(dtype, true, false);
}

void add_products(sdk::Kernels& kernels, bool has_bf16_dot) {
  kernels.add(sdk::Packing{
      .name = packing_name,
      .bytes =
          [](const TyStorage& plain) {
            return packed_bytes(*packer_for(Dtype{plain.dtype}), plain);
          },
      .pack = [](const Call& call) { pack_storage(call, *packer_for(call.result().dtype())); },
      .unpack =
          [](const Call& call) { unpack_storage(call, *packer_for(call.result().dtype())); }});
  (has_bf16_dot ? add_rows<true> : add_rows<false>)(kernels);
}

}  // namespace tensoryard::cpu::TY_ISA
