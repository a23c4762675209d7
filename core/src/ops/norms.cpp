// Ops that normalize along an axis.
#include <cmath>

#include "dispatch/call.hpp"
#include "tensor/layout.hpp"

namespace tensoryard {
namespace internal {
namespace {

using enum OperandInfo::Kind;

constexpr double rms_eps = 1e-6;
constexpr double layer_eps = 1e-5;
constexpr OperandInfo weight_operand{.name = "weight", .kind = floats, .is_optional = true};
constexpr OperandInfo bias_operand{.name = "bias", .kind = floats, .is_optional = true};

void infer_norm(Call& call) {
  const double eps = call.options[0].real;
  call.require(call[0].rank() >= 1, "x is {}; it must be [..., D]", call[0]);
  call.require(std::isfinite(eps) && eps >= 0, ErrorCode::argument,
               "eps is {}; it must be 0 or more", eps);
  call.returns_float(call.value_dtype(0));
  call.reads_quantized_like_the_rest();
  call.shape = call[0].shape();
  for (int index = 1; index < call.operand_count(); ++index) {
    call.broadcast(index, call.shape);
  }
}

template <Norm Kind>
Tensor decompose_norm(const Call& call) {
  const Dtype wide = promote(promote(call.value(0).dtype(), call.dtype), f32);
  const ReduceOptions along_rows{.axis = -1, .keepdims = true};
  Tensor x = cast(call.value(0), {.dtype = wide});
  if (Kind == Norm::layer) {
    x = x - mean(x, along_rows);
  }
  x = x * rsqrt(mean(square(x), along_rows) + call.options[0].real);
  if (call.has(1)) {
    x = x * call.value(1);
  }
  if (Kind == Norm::layer && call.has(2)) {
    x = x + call.value(2);
  }
  return cast(x, call.result_options());
}

Norm norm_of(const Call& call) { return static_cast<Norm>(call.options[1].integer); }

void infer_norm_modulate(Call& call) {
  call.require(norm_of(call) == Norm::layer || !call.has(4), ErrorCode::argument,
               "bias needs norm=layer");
  if (call.options[0].kind == TY_UNSET) {
    call.options[0] = Scalar(norm_of(call) == Norm::rms ? rms_eps : layer_eps).value();
  }
  infer_norm(call);
}

Tensor decompose_norm_modulate(const Call& call) {
  const double eps = call.options[0].real;
  const Tensor x = call.value(0);
  const Tensor weight = call.value(3);
  const Tensor bias = call.value(4);
  Tensor normed;
  if (norm_of(call) == Norm::rms) {
    normed = rms_norm(x, {.weight = weight, .eps = eps});
  } else {
    normed = layer_norm(x, {.weight = weight, .bias = bias, .eps = eps});
  }
  return modulate(normed, call.value(1), call.value(2), call.result_options());
}

void infer_softmax(Call& call) {
  call.returns_float(call.value_dtype(0));
  call.shape = call[0].shape();
  call.axis_option(call.shape.rank());
}

const Op& rms_norm_op() {
  static const Op op{
      .info = {.name = "rms_norm",
               .summary = "x over the root of its mean square along the last axis, times weight",
               .operands = {{"x", floats}, weight_operand},
               .options = {{"eps", OptionInfo::Kind::number, rms_eps}},
               .cases = {"[2,3,256] weight=[256]", "[5,37] eps=0.5 dtype=f32",
                         "[2,2500] weight=[2500]", "[3,1]"},
               .accuracy = Accuracy::summed},
      .infer = infer_norm,
      .decompose = decompose_norm<Norm::rms>};
  return op;
}

const Op& layer_norm_op() {
  static const Op op{
      .info =
          {.name = "layer_norm",
           .summary =
               "x centred and scaled to unit variance along the last axis, times weight, plus bias",
           .operands = {{"x", floats}, weight_operand, bias_operand},
           .options = {{"eps", OptionInfo::Kind::number, layer_eps}},
           .cases = {"[2,3,256] weight=[256] bias=[256]", "[5,37] eps=0.5 dtype=f32",
                     "[2,2500] bias=[2500]"},
           .accuracy = Accuracy::summed},
      .infer = infer_norm,
      .decompose = decompose_norm<Norm::layer>};
  return op;
}

const Op& norm_modulate_op() {
  static const Op op{
      .info = {.name = "norm_modulate",
               .summary = "A norm followed by modulate, in one pass",
               .operands = {{"x", floats},
                            {"scale", floats},
                            {"shift", floats},
                            weight_operand,
                            bias_operand},
               .options = {{"eps", OptionInfo::Kind::number},
                           {"norm", OptionInfo::Kind::choice, 0, {"rms", "layer"}}},
               .cases = {"[2,3,256] [2,1,256] [2,1,256]",
                         "[4,37] [4,37] [37] weight=[37] bias=[37] norm=layer eps=0.1",
                         "[2,1100] [1100] [2,1] weight=[1100] dtype=f32"},
               .accuracy = Accuracy::summed},
      .infer = infer_norm_modulate,
      .decompose = decompose_norm_modulate,
      .rounds_once = false};
  return op;
}

const Op& softmax_op() {
  static const Op op{.info = {.name = "softmax",
                              .summary = "exp(x) over its sum along an axis; a row of -inf gives 0",
                              .operands = {{"x", floats}},
                              .options = {{"axis", OptionInfo::Kind::integer, -1}},
                              .cases = {"[3,256]", "[2,7,5] axis=1", "[2,1500] dtype=f32", "[1]"},
                              .accuracy = Accuracy::summed},
                     .infer = infer_softmax};
  return op;
}

}  // namespace

Ops norm_ops() { return {&rms_norm_op(), &layer_norm_op(), &norm_modulate_op(), &softmax_op()}; }

}  // namespace internal

using namespace internal;

Tensor rms_norm(const Tensor& x, const RmsNormOptions& options) {
  return Call(rms_norm_op(), {x, options.weight}, options).dispatch(options.eps);
}

Tensor layer_norm(const Tensor& x, const LayerNormOptions& options) {
  return Call(layer_norm_op(), {x, options.weight, options.bias}, options).dispatch(options.eps);
}

Tensor norm_modulate(const Tensor& x, const Tensor& scale, const Tensor& shift,
                     const NormModulateOptions& options) {
  return Call(norm_modulate_op(), {x, scale, shift, options.weight, options.bias}, options)
      .dispatch(options.eps, options.norm);
}

Tensor softmax(const Tensor& x, const AxisOptions& options) {
  return Call(softmax_op(), {x}, options).dispatch(options.axis);
}

}  // namespace tensoryard
