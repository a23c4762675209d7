// Ops that make, move and convert values.
#include <cmath>

#include "dispatch/adapt.hpp"
#include "dispatch/context.hpp"
#include "tensor/layout.hpp"

namespace tensoryard {
namespace internal {
namespace {

using enum OperandInfo::Kind;

const Op& copy_op();
const Op& cast_op();
const Op& dequantize_op();

/// For ops whose result may have any dense dtype: the one asked for, or `out`'s, or `natural`.
void returns_dense(Call& call, std::optional<Dtype> natural) {
  natural =
      call.asked_dtype ? call.asked_dtype : (call.out != nullptr ? call.out->dtype() : natural);
  call.require(natural.has_value(), ErrorCode::argument, "it needs `dtype` or `out`");
  call.dtype = call.working = natural.value_or(f32);
  call.require(!is_quantized(call.dtype), ErrorCode::dtype,
               "the result cannot be {}; use `quantize` for that", call.dtype);
}

void infer_fill(Call& call) {
  const TyValue& value = call.options[0];
  call.require(value.kind != TY_UNSET, ErrorCode::argument, "value is missing");
  call.require(call.asked_shape != nullptr || call.out != nullptr, ErrorCode::argument,
               "it needs `shape` or `out`");
  returns_dense(call, value.kind == TY_REAL ? f32 : i64);
  call.shape = call.asked_shape != nullptr ? *call.asked_shape : call.out->shape();
}

void infer_arange(Call& call) {
  const TyValue& stop = call.options[0];
  const TyValue& start = call.options[1];
  const TyValue& step = call.options[2];
  call.require(stop.kind != TY_UNSET, ErrorCode::argument, "stop is missing");
  const bool is_whole =
      stop.kind == TY_INTEGER && start.kind == TY_INTEGER && step.kind == TY_INTEGER;
  long double steps = (stop.real - start.real) / step.real;
  if (is_whole) {  // a long double holds any i64
    steps = (static_cast<long double>(stop.integer) - start.integer) / step.integer;
  }
  call.require(std::isfinite(steps) && std::isfinite(step.real) && steps < 0x1p58,
               ErrorCode::argument,
               "start is {}, stop is {} and step is {}; they must make fewer than 2^58 steps",
               start.real, stop.real, step.real);
  returns_dense(call, is_whole ? i64 : f32);
  call.shape = {static_cast<std::int64_t>(std::ceil(std::max(steps, 0.0L)))};
}

/// copy, cast and dequantize are one job to the caller and three to a plugin, so each call goes to
/// the rows that its dtypes need.
void infer_conversion(Call& call, std::optional<Dtype> natural) {
  const Dtype own = call[0].dtype();
  returns_dense(call, natural);
  call.shape = call.out != nullptr ? call.out->shape() : call[0].shape();
  call.broadcast(0, call.shape);
  if (is_quantized(own) && is_float(call.dtype)) {
    call.op = &dequantize_op();
  } else {
    call.op = own == call.dtype ? &copy_op() : &cast_op();
  }
}

void infer_copy(Call& call) {
  infer_conversion(call, is_quantized(call[0].dtype()) ? f32 : call[0].dtype());
}

void infer_cast(Call& call) { infer_conversion(call, std::nullopt); }

/// Decodes the whole rows under a view, and takes the view of those.
Tensor decompose_dequantize(const Call& call) {
  const Tensor x = plain_operand(call, 0);
  if (x.is_contiguous()) {  // blocks hold f32 values, so a row need not give f64
    return call.dtype == f64 ? cast(dequantize(x), call.result_options()) : Tensor();
  }
  const Cover cover(x);
  Tensor blocks = cover.blocks();
  if (!blocks.is_contiguous()) {
    blocks = alias(copy(blocks.bytes()), blocks.shape(), blocks.dtype());
  }
  return copy(cover.view_in(dequantize(blocks, {.dtype = call.dtype})),
              {.out = call.result_options().out});
}

void infer_quantize(Call& call) {
  const Tensor& x = call[0];
  call.dtype = call.asked_dtype.value_or(call.out != nullptr ? call.out->dtype() : f32);
  call.require(is_quantized(call.dtype), ErrorCode::dtype,
               "it needs a block format, such as q4_k, as `dtype`");
  call.require(
      info(call.dtype).quantizes, ErrorCode::dtype,
      "{} can be read, but there is no quantizer for it; the smallest format with one is q2_k",
      call.dtype);
  const std::int64_t length = x.rank() > 0 ? x.extent(-1) : 1;
  call.require(length % info(call.dtype).block_length == 0,
               "x is {}; its row length, {}, must be a multiple of {}'s block size, {}", x, length,
               call.dtype, info(call.dtype).block_length);
  call.shape = x.shape();
  call.broadcast(1, call.shape);
}

void infer_concat(Call& call) {
  const int axis = call.axis_option(call[0].rank());
  Dtype promoted = boolean;
  call.shape = call[0].shape();
  call.shape[axis] = 0;
  for (int index = 0; index < call.operand_count(); ++index) {
    Shape part = call[index].shape();
    const std::int64_t length =
        axis < part.rank() ? std::exchange(part[axis], call.shape[axis]) : 0;
    call.require(part == call.shape,
                 "part {} is {} but the first is {}; they may differ only on axis {}", index,
                 call[index], call[0], axis);
    call.shape[axis] += length;
    checked_count(call.shape);
    promoted = promote(promoted, call.value_dtype(index));
  }
  call.asked_dtype = call.asked_dtype.value_or(promoted);
  returns_dense(call, promoted);
}

Tensor decompose_concat(const Call& call) {
  const auto axis = static_cast<int>(call.options[0].integer);
  Tensor whole = call.out != nullptr
                     ? *call.out
                     : allocate(call.shape, call.dtype, *call.device, context().is_rehearsal);
  std::int64_t first = 0;
  for (const Tensor* part : call.operands) {
    cast(*part, {.out = whole.slice(axis, {first, first + part->extent(axis)})});
    first += part->extent(axis);
  }
  return whole;
}

const Op& fill_op() {
  static const Op op{
      .info = {.name = "fill",
               .summary = "A tensor of one value",
               .options = {{"value", OptionInfo::Kind::number}, {"shape", OptionInfo::Kind::shape}},
               .cases = {"value=2.5 shape=[3,37]", "value=-7 shape=[] dtype=i16",
                         "value=300 shape=[70000] dtype=u8", "value=0.1 shape=[5] dtype=bf16"}},
      .infer = infer_fill};
  return op;
}

const Op& arange_op() {
  static const Op op{.info = {.name = "arange",
                              .summary = "start, start + step, ... up to but without stop",
                              .options = {{"stop", OptionInfo::Kind::number},
                                          {"start", OptionInfo::Kind::number, 0},
                                          {"step", OptionInfo::Kind::number, 1}},
                              .cases = {"stop=37", "start=9 stop=-3 step=-2 dtype=i32",
                                        "stop=2 step=0.3", "stop=300 dtype=bf16", "stop=0"}},
                     .infer = infer_arange};
  return op;
}

const Op& copy_op() {
  static const Op op{.info = {.name = "copy",
                              .summary = "The same values, contiguous or in `out`",
                              .operands = {{"x"}},
                              .cases = {"[3,256]", "[70,3,37]", "[]"}},
                     .infer = infer_copy,
                     .rounds_once = false};
  return op;
}

const Op& cast_op() {
  static const Op op{
      .info = {.name = "cast",
               .summary = "The values in another dtype; integers and f8_e4m3 saturate",
               .operands = {{"x"}},
               .cases = {"[3,256] dtype=f32", "[5,37] dtype=bf16", "[300] dtype=f16",
                         "[41] dtype=f64", "[41] dtype=i8", "[41] dtype=u32", "[41] dtype=i64",
                         "[41] dtype=bool", "[41] dtype=f8_e4m3", "[41] dtype=f8_e5m2"}},
      .infer = infer_cast,
      .is_pointwise = true};
  return op;
}

const Op& dequantize_op() {
  static const Op op{.info = {.name = "dequantize",
                              .summary = "The values of a quantized view, as f32 or `dtype`",
                              .operands = {{"x", floats}},
                              .cases = {"[35,512]", "[2,3,256] dtype=bf16", "[4,100] dtype=f16"}},
                     .infer = infer_copy,
                     .decompose = decompose_dequantize};
  return op;
}

const Op& quantize_op() {
  static const Op op{
      .info = {.name = "quantize",
               .summary =
                   "x in the block format `dtype`, with least squared error times importance",
               .operands = {{"x", floats},
                            {.name = "importance", .kind = floats, .is_optional = true}},
               .cases = {"[3,96] dtype=q8_0", "[2,544] dtype=q4_0", "[3,256] dtype=q2_k",
                         "[3,256] dtype=q4_k", "[2,512] dtype=q6_k", "[256] dtype=iq4_xs",
                         "[3,32] dtype=q5_1", "[256] dtype=q8_k", "[3,64] dtype=mxfp4",
                         "[3,64] dtype=nvfp4"},
               .accuracy = Accuracy::quantized},
      .infer = infer_quantize};
  return op;
}

const Op& concat_op() {
  static const Op op{.info = {.name = "concat",
                              .summary = "The parts joined along an axis",
                              .operands = {{.name = "parts", .repeats = true}},
                              .options = {{"axis", OptionInfo::Kind::integer, 0}},
                              .cases = {"[2,256] [3,256]", "[2,3,5] [2,0,5] [2,4,5] axis=1",
                                        "[1] [2] [3] [4] [5] [6] [7] dtype=f32"}},
                     .infer = infer_concat,
                     .decompose = decompose_concat,
                     .converts_operands = true};
  return op;
}

}  // namespace

Ops movement_ops() {
  return {&fill_op(),   &arange_op(),   &copy_op(),      &cast_op(),
          &concat_op(), &quantize_op(), &dequantize_op()};
}

}  // namespace internal

using namespace internal;

Tensor fill(Scalar value, const FillOptions& options) {
  Call call(fill_op(), {}, options.out, options.dtype, options.device);
  call.asked_shape = options.shape ? &*options.shape : nullptr;
  return call.dispatch(value);
}

Tensor arange(Scalar stop, const ArangeOptions& options) {
  return Call(arange_op(), {}, options.out, options.dtype, options.device)
      .dispatch(stop, options.start, options.step);
}

Tensor copy(const Tensor& x, const OutOptions& options) {
  return Call(copy_op(), {x}, ResultOptions{.out = options.out}).dispatch();
}

Tensor cast(const Tensor& x, const ResultOptions& options) {
  return Call(cast_op(), {x}, options).dispatch();
}

Tensor concat(const std::vector<Tensor>& parts, const AxisOptions& options) try {
  std::vector<Operand> operands(parts.begin(), parts.end());
  operands.resize(std::max<std::size_t>(parts.size(), 1), Call::absent);
  return Call(concat_op(), operands, options.out, options.dtype).dispatch(options.axis);
} catch (const std::bad_alloc&) {
  refuse_no_heap();
}

Tensor quantize(const Tensor& x, const QuantizeOptions& options) {
  return Call(quantize_op(), {x, options.importance}, options).dispatch();
}

Tensor dequantize(const Tensor& x, const ResultOptions& options) {
  return Call(dequantize_op(), {x}, options).dispatch();
}

}  // namespace tensoryard
