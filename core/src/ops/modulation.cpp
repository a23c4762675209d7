// The adaptive-norm steps of diffusion transformers, and the gated activations. Their formulas
// round after each step, as PyTorch does in eager mode, so the decompositions here define them.
#include "dispatch/call.hpp"
#include "tensor/layout.hpp"

namespace tensoryard {
namespace internal {
namespace {

using enum OperandInfo::Kind;

void infer_ada_values(Call& call) {
  const Tensor& table = call[0];
  const Tensor& timestep = call[1];
  call.require(table.rank() == 2, "table is {}; it must be [P, D]", table);
  call.require(timestep.rank() >= 1 && timestep.extent(-1) == table.count(),
               "table is {} but timestep is {}; its last axis must be P*D = {}", table, timestep,
               table.count());
  call.returns_float(call.value_dtype(1));
  call.shape = timestep.shape();
  call.shape[timestep.rank() - 1] = table.extent(1);
  call.shape.insert(0, table.extent(0));
}

Tensor decompose_ada_values(const Call& call) {
  const Tensor& timestep = call[1];
  Shape strides = timestep.strides();
  strides.insert(0, call[0].extent(1) * strides[timestep.rank() - 1]);
  Tensor table = call[0];
  while (table.rank() < call.shape.rank()) {
    table = table.unsqueeze(1);
  }
  return add(table, timestep.as_strided(call.shape, strides, timestep.offset()),
             call.result_options());
}

void infer_pointwise(Call& call) {
  call.returns_float(call.value_dtype(0));
  call.reads_quantized_like_the_rest();
  call.broadcast_all();
}

Tensor decompose_modulate(const Call& call) {
  return cast((call.value(0) * (compact(call.value(1)) + 1)) + call.value(2),
              call.result_options());
}

Tensor decompose_gated_residual(const Call& call) {
  return cast(call.value(0) + (call.value(1) * call.value(2)), call.result_options());
}

template <Tensor (*Activation)(const Tensor&, const ResultOptions&)>
Op gate_op(std::string_view name, std::string_view summary) {
  return {.info = {.name = name,
                   .summary = summary,
                   .operands = {{"gate", floats}, {"up", floats}},
                   .cases = {"[5,256] [5,256]", "[3,37] [37] dtype=f32"},
                   .accuracy = Accuracy::summed},
          .infer =
              [](Call& call) {
                infer_pointwise(call);
                call.returns_float(promote(call.value_dtype(0), call.value_dtype(1)));
              },
          .decompose =
              [](const Call& call) {
                return cast(Activation(call.value(0), {}) * call.value(1), call.result_options());
              },
          .rounds_once = false,
          .is_pointwise = true};
}

const Op& swiglu_op() {
  static const Op op = gate_op<silu>("swiglu", "silu(gate) * up, rounded after each step");
  return op;
}

const Op& geglu_op() {
  static const Op op = gate_op<gelu>("geglu", "gelu(gate) * up, rounded after each step");
  return op;
}

const Op& ada_values_op() {
  static const Op op{
      .info = {.name = "ada_values",
               .summary = "Each row of table[P,D] plus its part of timestep[...,P*D], as [P,...,D]",
               .operands = {{"table", floats}, {"timestep", floats}},
               .cases = {"[9,256] [2,3,2304]", "[6,37] [222] dtype=bf16", "[1,1] [4,1]",
                         "[2,8] [0,16]"}},
      .infer = infer_ada_values,
      .decompose = decompose_ada_values,
      .converts_operands = true};
  return op;
}

const Op& modulate_op() {
  static const Op op{.info = {.name = "modulate",
                              .summary = "x * (1 + scale) + shift, rounded after each step",
                              .operands = {{"x", floats}, {"scale", floats}, {"shift", floats}},
                              .cases = {"[2,5,256] [2,1,256] [2,1,256]",
                                        "[3,37] [3,37] [37] dtype=f32", "[4,1] [5] []"}},
                     .infer = infer_pointwise,
                     .decompose = decompose_modulate,
                     .rounds_once = false,
                     .is_pointwise = true};
  return op;
}

const Op& gated_residual_op() {
  static const Op op{
      .info = {.name = "gated_residual",
               .summary = "x + update * gate, rounded after each step",
               .operands = {{"x", floats}, {"update", floats}, {"gate", floats}},
               .cases = {"[2,5,256] [2,5,256] [2,1,256]", "[3,37] [3,37] [3,1] dtype=bf16"}},
      .infer = infer_pointwise,
      .decompose = decompose_gated_residual,
      .rounds_once = false,
      .is_pointwise = true};
  return op;
}

}  // namespace

Ops modulation_ops() {
  return {&ada_values_op(), &modulate_op(), &gated_residual_op(), &swiglu_op(), &geglu_op()};
}

}  // namespace internal

using namespace internal;

Tensor ada_values(const Tensor& table, const Tensor& timestep, const ResultOptions& options) {
  return Call(ada_values_op(), {table, timestep}, options).dispatch();
}

Tensor swiglu(const Tensor& gate, const Tensor& up, const ResultOptions& options) {
  return Call(swiglu_op(), {gate, up}, options).dispatch();
}

Tensor geglu(const Tensor& gate, const Tensor& up, const ResultOptions& options) {
  return Call(geglu_op(), {gate, up}, options).dispatch();
}

Tensor modulate(const Tensor& x, const Tensor& scale, const Tensor& shift,
                const ResultOptions& options) {
  return Call(modulate_op(), {x, scale, shift}, options).dispatch();
}

Tensor gated_residual(const Tensor& x, const Tensor& update, const Tensor& gate,
                      const ResultOptions& options) {
  return Call(gated_residual_op(), {x, update, gate}, options).dispatch();
}

}  // namespace tensoryard
