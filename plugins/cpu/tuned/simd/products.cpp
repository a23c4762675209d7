// The rows of linear, matmul and moe_linear, and the packing that they like.
#include "tuned/product/experts.hpp"
#include "tuned/simd/direct_products.hpp"

namespace tensoryard::cpu::TY_ISA {
namespace {

/// Null if there is none.
const Engine* engine_for(Dtype dtype, bool is_packed, bool is_fast, bool has_bf16_dot) {
  if (is_vector_float(dtype)) {
    return dtype == bf16 ? &bf16_engine(has_bf16_dot) : &(dtype == f16 ? f16_engine : f32_engine)();
  }
  return block_engine(dtype, is_packed, is_fast);
}

/// Weights with no engine of their own are converted to f32 as their panels are made.
ProductTools tools_for(const Call& call, bool has_bf16_dot) {
  const View w = call.operand(1);
  const bool is_fast = call.option(0).integer != 0 && is_quantized(w.dtype());
  const Engine* const engine = engine_for(w.dtype(), w.is_packed(), is_fast, has_bf16_dot);
  ProductTools tools{.engine = engine != nullptr ? *engine : f32_engine(),
                     .dots = dots_for(w.dtype()),
                     .convert = convert,
                     .convert_sheet = convert_sheet,
                     .write = write_sums};
  if (has_bf16_dot && !is_fast && tools.engine.to_bf16.alone != nullptr) {
    tools.widenings[0] = tools.engine.to_bf16;
    tools.widenings[0].wider = &bf16_engine(true);
  } else {
    // Spans cost 9e-3 of the 1e-2 allowed, which the error over a few columns could pass by chance.
    const bool is_wide = call.result().extent(-1) >= 512;
    tools.widenings = {is_wide ? tools.engine.to_spans : Widening{}, tools.engine.to_levels};
  }
  return tools;
}

/// Gives use(product, problem) if a direct product suits the call, and otherwise driven().
auto directly_or(const Call& call, ProductOp op, auto use, auto driven) {
  if (const View w = call.operand(1); !w.is_packed() && !is_quantized(w.dtype())) {
    const Problem problem(call, op, {});
    for (const auto find : {vector_product_for, small_product_for}) {
      if (const DirectProduct product = find(problem)) {
        return use(product, problem);
      }
    }
  }
  return driven();
}

template <ProductOp Op, bool HasBf16Dot>
sdk::Kernel row(const sdk::Rule& weights) {
  return {.op = Op == ProductOp::linear ? "linear" : "matmul",
          .operands = {stageable_floats(), weights, stageable_floats()},
          .result = vector_floats(),
          .options = "precision",
          .prepare =
              [](const Call& call) {
                return directly_or(
                    call, Op,
                    [](DirectProduct, const Problem&) { return std::optional<int64_t>(0); },
                    [&] { return prepare_product(call, Op, tools_for(call, HasBf16Dot)); });
              },
          .run =
              [](const Call& call) {
                directly_or(
                    call, Op,
                    [&](DirectProduct product, const Problem& problem) { product(call, problem); },
                    [&] { run_product(call, Op, tools_for(call, HasBf16Dot)); });
              },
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

const Engine* packer_for(Dtype dtype) { return engine_for(dtype, true, false, false); }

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
