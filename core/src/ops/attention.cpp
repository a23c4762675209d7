// attention, and the rotations and embeddings that give it positions.
#include <tensoryard/sdk/attention.hpp>

#include "dispatch/call.hpp"
#include "dispatch/context.hpp"
#include "tensor/layout.hpp"

namespace tensoryard {
namespace internal {
namespace {

using enum OperandInfo::Kind;
using Option = OptionInfo::Kind;

constexpr std::int64_t widest_head = sdk::Attention::widest;

void infer_attention(Call& call) {
  const Tensor& q = call[0];
  const Tensor& k = call[1];
  const Tensor& v = call[2];
  for (int index = 0; index < 3; ++index) {
    call.require(call[index].rank() == 4, "{} is {}; it must be [batch, heads, length, width]",
                 call.operand_info(index).name, call[index]);
  }
  call.require(k.extent(3) == q.extent(3), "q is {} but k is {}; their last axes must match", q, k);
  call.require(k.extent(1) == v.extent(1) && k.extent(2) == v.extent(2),
               "k is {} but v is {}; their heads and lengths must match", k, v);
  call.require(k.extent(1) > 0 && q.extent(1) % k.extent(1) == 0,
               "q has {} heads, which is no multiple of k's {}", q.extent(1), k.extent(1));
  call.require(q.extent(3) > 0 && std::max(q.extent(3), v.extent(3)) <= widest_head,
               "q is {} and v is {}; a head must be 1 to {} wide", q, v, widest_head);
  call.require(!call.has(3) || !is_integer(call[3].dtype()), ErrorCode::dtype,
               "mask is {}; it must be bool or float", call[3]);
  if (call.options[1].kind == TY_UNSET) {
    call.options[1] = Scalar(1 / std::sqrt(static_cast<double>(q.extent(3)))).value();
  }
  call.require(std::isfinite(static_cast<float>(call.options[1].real)), ErrorCode::argument,
               "scale is {}; it must be a finite f32", call.options[1].real);
  call.returns_float(call.value_dtype(0));
  call.shape = {q.extent(0), q.extent(1), q.extent(2), v.extent(3)};
  call.broadcast(3, {q.extent(0), q.extent(1), q.extent(2), k.extent(2)});
  call.broadcast(4, {q.extent(0)});
  for (const int index : {1, 2}) {
    Shape whole = call[index].shape();
    whole[0] = q.extent(0);
    call.broadcast(index, whole);
  }
}

/// Sets the result, and gives the shape of the pairs.
Shape infer_pairs(Call& call) {
  const Tensor& x = call[0];
  call.require(x.rank() >= 1 && x.extent(-1) % 2 == 0, "x is {}; its last axis must be even", x);
  call.returns_float(call.value_dtype(0));
  Shape pairs = call.shape = x.shape();
  pairs[x.rank() - 1] /= 2;
  return pairs;
}

void require_base(const Call& call, std::string_view name, double base) {
  call.require(base >= 1 && std::isfinite(base), ErrorCode::argument,
               "{} is {}; it must be finite, and at least 1", name, base);
}

void infer_rope(Call& call) {
  Shape rows = infer_pairs(call);
  const std::int64_t half = rows[rows.rank() - 1];
  rows.erase(rows.rank() - 1);
  const Tensor& positions = call[1];
  call.require(positions.rank() <= 1 || positions.rank() == rows.rank(),
               "x is {} but positions is {}; it must be [S], or have x's rank less one", call[0],
               positions);
  call.require(!call.has(2) || call[2].shape() == Shape{half}, "freqs is {}; it must be [{}]",
               call[2], half);
  require_base(call, "base", call.options[0].real);
  call.broadcast(1, rows);
}

void infer_rotate(Call& call) {
  const Shape pairs = infer_pairs(call);
  call.broadcast(1, pairs);
  call.broadcast(2, pairs);
}

void infer_timestep_embedding(Call& call) {
  const std::int64_t width = call.options[0].integer;
  call.require(call.options[0].kind != TY_UNSET, ErrorCode::argument, "dim is missing");
  const std::int64_t half = width / 2;
  call.require(width >= 2 && static_cast<double>(half) > call.options[2].real, ErrorCode::argument,
               "dim is {}; half of it must be at least 1, and more than shift, {}", width,
               call.options[2].real);
  require_base(call, "max_period", call.options[1].real);
  call.returns_float(f32);
  call.shape = call[0].shape();
  call.shape.push_back(width);
}

/// `rope` turns (1, 0) into (cos, sin).
Tensor decompose_timestep_embedding(const Call& call) {
  const int last = call.shape.rank() - 1;
  const std::int64_t half = call.shape[last] / 2;
  const Device device = Access::device(*call.device);
  const Dtype wide = promote(call.dtype, f32);
  Shape even = call.shape;
  even[last] = 2 * half;
  const Tensor start = cast(lt(arange(2 * half, {.device = device}), half), {.dtype = wide});
  const auto steps = static_cast<double>(half);
  const Tensor turned =
      rope(start.broadcast_to(even), call.value(0),
           {.base = std::pow(call.options[1].real, steps / (steps - call.options[2].real))});
  std::vector parts{turned.slice(last, {half, 2 * half}), turned.slice(last, {0, half})};
  if (call.options[3].integer != 0) {
    std::swap(parts[0], parts[1]);
  }
  if (even != call.shape) {
    even[last] = 1;
    parts.push_back(start[-1].broadcast_to(even));  // a zero
  }
  return concat(parts, {.axis = last, .dtype = call.dtype, .out = call.result_options().out});
}

OptionInfo style_option() { return {"style", Option::choice, 0, {"half", "interleaved"}}; }

const Op& attention_op() {
  static const Op op{
      .info = {.name = "attention",
               .summary = "softmax(q k^T * scale + mask) v, for q[B,H,Sq,D] and k, v[B,Hkv,Sk,D]",
               .operands = {{"q", floats},
                            {"k", floats},
                            {"v", floats},
                            {.name = "mask", .is_optional = true},
                            {.name = "lengths", .kind = ids, .is_optional = true, .bound = {1, 2}}},
               .options = {{"causal", Option::flag, false}, {"scale", Option::number}},
               .cases = {"[2,4,1,64] [2,2,150,64] [2,2,150,64] lengths=[2]",
                         "[1,2,37,64] [1,1,70,64] [1,1,70,64] causal=true",
                         "[2,3,9,10] [1,3,5,10] [2,3,5,7] mask=[9,5] scale=0.2",
                         "[1,1,2,32] [1,1,0,32] [1,1,0,32]"},
               .accuracy = Accuracy::summed},
      .infer = infer_attention};
  return op;
}

const Op& rope_op() {
  static const Op op{
      .info = {.name = "rope",
               .summary =
                   "Turns pair i of each row by its position times base^(-2i/D), or freqs[i]",
               .operands = {{"x", floats},
                            {"positions"},
                            {.name = "freqs", .kind = floats, .is_optional = true}},
               .options = {{"base", Option::number, 10000}, style_option()},
               .cases = {"[2,3,5,64] [5]", "[2,3,4,256] [2,1,4] style=interleaved base=500",
                         "[7,18] [7] freqs=[9] dtype=f32"},
               .accuracy = Accuracy::summed},
      .infer = infer_rope};
  return op;
}

const Op& rotate_op() {
  static const Op op{
      .info = {.name = "rotate",
               .summary = "Turns each pair of x by the given cosine and sine",
               .operands = {{"x", floats}, {"cos", floats}, {"sin", floats}},
               .options = {style_option()},
               .cases = {"[2,3,512] [3,256] [3,256]", "[4,18] [4,9] [9] style=interleaved"},
               .accuracy = Accuracy::summed},
      .infer = infer_rotate};
  return op;
}

const Op& timestep_embedding_op() {
  static const Op op{
      .info = {.name = "timestep_embedding",
               .summary = "The sines, then the cosines, of t times max_period^(-i/(dim/2 - shift))",
               .operands = {{"t"}},
               .options = {{"dim", Option::integer},
                           {"max_period", Option::number, 10000},
                           {"shift", Option::number, 1},
                           {"flip", Option::flag, false}},
               .cases = {"[2,32] dim=64", "[] dim=7 shift=0 flip=true dtype=bf16"},
               .accuracy = Accuracy::summed},
      .infer = infer_timestep_embedding,
      .decompose = decompose_timestep_embedding};
  return op;
}

}  // namespace

Ops attention_ops() {
  return {&attention_op(), &rope_op(), &rotate_op(), &timestep_embedding_op()};
}

}  // namespace internal

using namespace internal;

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  return Call(attention_op(), {q, k, v, options.mask, options.lengths}, options)
      .dispatch(options.causal, options.scale);
}

Tensor rope(const Tensor& x, const Tensor& positions, const RopeOptions& options) {
  return Call(rope_op(), {x, positions, options.freqs}, options)
      .dispatch(options.base, options.style);
}

Tensor rotate(const Tensor& x, const Tensor& cos, const Tensor& sin, const RotateOptions& options) {
  return Call(rotate_op(), {x, cos, sin}, options).dispatch(options.style);
}

Tensor timestep_embedding(const Tensor& t, const TimestepOptions& options) {
  return Call(timestep_embedding_op(), {t}, options)
      .dispatch(options.dim, options.max_period, options.shift, options.flip);
}

}  // namespace tensoryard
