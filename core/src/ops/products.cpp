// embedding, linear, matmul and moe_linear.
#include "dispatch/adapt.hpp"
#include "runtime/runtime_state.hpp"
#include "tensor/layout.hpp"

namespace tensoryard {
namespace internal {
namespace {

using enum OperandInfo::Kind;

void infer_embedding(Call& call) {
  const Tensor& table = call[0];
  call.require(table.rank() == 2, "table is {}; it must be [rows, width]", table);
  call.dtype = call.working = call.asked_dtype.value_or(call.value_dtype(0));
  call.require(is_float(call.dtype) || (call.dtype == table.dtype() && !is_quantized(call.dtype)),
               ErrorCode::dtype, "dtype is {}; it must be a dense float", call.dtype);
  call.shape = call[1].shape();
  call.shape.push_back(table.extent(1));
}

/// Looks up the rows' bytes, and decodes only those.
Tensor decompose_embedding(const Call& call) {
  const Tensor& table = call[0];
  if (table.dtype() == u8 || (layout_of(raw(table)) & TY_UNIT_STRIDE) == 0) {
    return {};
  }
  const Tensor rows = embedding(plain_operand(call, 0).bytes(), call[1]);
  return cast(alias(rows, call.shape, table.dtype()), call.result_options());
}

/// The config's choice is a default, so it never makes a call skip a row.
void default_precision(Call& call) {
  if (call.given_options == 0) {
    call.options[0] = Scalar(static_cast<int>((*call.device)->runtime.config.precision)).value();
  }
}

void infer_linear(Call& call) {
  const Tensor& x = call[0];
  const Tensor& w = call[1];
  call.require(x.rank() >= 1, "x is {}; it must be [..., K]", x);
  call.require(w.rank() == 2, "w is {}; it must be [N, K]", w);
  call.require(x.extent(-1) == w.extent(1), "x is {} but w is {}; their last axes must match", x,
               w);
  call.broadcast(2, {w.extent(0)});
  call.returns_float(call.value_dtype(0));
  call.shape = x.shape();
  call.shape[x.rank() - 1] = w.extent(0);
  default_precision(call);
}

Tensor decompose_linear(const Call& call) {
  const bool is_vector = call[0].rank() == 1;
  const Dtype wide = promote(call.dtype, f32);
  Tensor product =
      matmul(is_vector ? call[0].unsqueeze(0) : call[0], call[1].transpose(0, 1), {.dtype = wide});
  product = is_vector ? product.squeeze(0) : product;
  return cast(call.has(2) ? add(product, call[2], {.dtype = wide}) : product,
              call.result_options());
}

void infer_matmul(Call& call) {
  const Tensor a = call[0];
  const Tensor b = call[1];
  call.require(a.rank() >= 2 && b.rank() >= 2,
               "a is {} and b is {}; they must be [..., M, K] and [..., K, N]", a, b);
  call.require(a.extent(-1) == b.extent(-2),
               "a is {} but b is {}; a's last axis must match b's second to last", a, b);
  const auto batch_of = [](const Tensor& tensor) {
    return Shape(std::span(raw(tensor).shape, tensor.rank() - 2));
  };
  const std::optional<Shape> batch = broadcast(batch_of(a), batch_of(b));
  call.require(batch.has_value(), "a is {} but b is {}; their leading axes must broadcast", a, b);
  const auto batched = [&](std::int64_t rows, std::int64_t columns) {
    Shape shape = batch.value_or(Shape());
    shape.push_back(rows);
    shape.push_back(columns);
    return shape;
  };
  call.returns_float(promote(call.value_dtype(0), call.value_dtype(1)));
  call.broadcast(0, batched(a.extent(-2), a.extent(-1)));
  call.broadcast(1, batched(b.extent(-2), b.extent(-1)));
  call.shape = batched(a.extent(-2), b.extent(-1));
  default_precision(call);
}

/// Kernels get x as [..., k, K]. A row that a token's experts share has stride 0 along k.
void infer_moe_linear(Call& call) {
  const Tensor x = call[0];
  const Tensor& w = call[1];
  const Tensor& ids = call[2];
  call.require(w.rank() == 3, "w is {}; it must be [E, N, K]", w);
  call.require(ids.rank() >= 1, "ids is {}; it must be [..., k]", ids);
  call.require(x.rank() == ids.rank() || x.rank() == ids.rank() + 1,
               "x is {} but ids is {}; beside ids [..., k], x must be [..., K] or [..., k, K]", x,
               ids);
  call.require(x.extent(-1) == w.extent(2), "x is {} but w is {}; their last axes must match", x,
               w);
  Shape inputs = ids.shape();
  inputs.push_back(w.extent(2));
  const Tensor rows = x.rank() == ids.rank() ? x.unsqueeze(x.rank() - 1) : x;
  call.require(broadcast(rows.shape(), inputs) == inputs,
               "x is {} but ids is {}; x's leading axes must broadcast to those of ids", x, ids);
  call.returns_float(call.value_dtype(0));
  call.replace(0, rows.broadcast_to(inputs));
  call.shape = ids.shape();
  call.shape.push_back(w.extent(1));
  default_precision(call);
}

OptionInfo precision_option() {
  return {"precision", OptionInfo::Kind::choice, 0, {"accurate", "fast"}};
}

const Op& embedding_op() {
  static const Op op{.info = {.name = "embedding",
                              .summary = "The rows of table[V,D] that ids name",
                              .operands = {{"table"}, {"ids", ids}},
                              .cases = {"[37,512] [2,3]", "[5,33] [7] dtype=bf16",
                                        "[3,256] [] dtype=f16", "[70,256] [300]", "[4,256] [0]"}},
                     .infer = infer_embedding,
                     .decompose = decompose_embedding,
                     .looks_up = true};
  return op;
}

const Op& linear_op() {
  static const Op op{
      .info = {.name = "linear",
               .summary = "x[...,K] times the transpose of w[N,K], plus bias",
               .operands = {{"x", floats},
                            {"w", floats},
                            {.name = "bias", .kind = floats, .is_optional = true}},
               .options = {precision_option()},
               .cases = {"[1,512] [67,512]", "[2,3,256] [33,256] bias=[33]",
                         "[29,768] [40,768] dtype=f32", "[14,512] [35,512] precision=fast",
                         "[256] [1,256]", "[5,77] [19,77]", "[2,0] [3,0] bias=[3]"},
               .accuracy = Accuracy::product},
      .infer = infer_linear,
      .decompose = decompose_linear};
  return op;
}

const Op& matmul_op() {
  static const Op op{
      .info = {.name = "matmul",
               .summary = "a[...,M,K] times b[...,K,N]",
               .operands = {{"a", floats}, {"b", floats}},
               .options = {precision_option()},
               .cases = {"[15,256] [256,256]", "[2,1,3,17] [4,17,35]", "[1,33] [33,1]",
                         "[3,20,64] [64,9] dtype=f32", "[2,0] [0,3]"},
               .accuracy = Accuracy::product},
      .infer = infer_matmul};
  return op;
}

const Op& moe_linear_op() {
  static const Op op{
      .info = {.name = "moe_linear",
               .summary = "linear of x[...,K] or x[...,k,K] with the experts of w[E,N,K] that "
                          "ids[...,k] name",
               .operands = {{"x", floats}, {"w", floats}, {"ids", ids}},
               .options = {precision_option()},
               .cases = {"[1,256] [3,33,256] [1,2]", "[7,2,256] [2,9,256] [7,2] precision=fast",
                         "[2,3,17] [4,5,17] [2,3,2] dtype=f32", "[0] [2,3,0] [1]"},
               .accuracy = Accuracy::product},
      .infer = infer_moe_linear};
  return op;
}

}  // namespace

Ops product_ops() { return {&embedding_op(), &linear_op(), &matmul_op(), &moe_linear_op()}; }

}  // namespace internal

using namespace internal;

Tensor embedding(const Tensor& table, const Tensor& ids, const ResultOptions& options) {
  return Call(embedding_op(), {table, ids}, options).dispatch();
}

Tensor linear(const Tensor& x, const Tensor& w, const LinearOptions& options) {
  return Call(linear_op(), {x, w, options.bias}, options).dispatch(options.precision);
}

Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options) {
  return Call(matmul_op(), {a, b}, options).dispatch(options.precision);
}

Tensor moe_linear(const Tensor& x, const Tensor& w, const Tensor& ids,
                  const MatmulOptions& options) {
  return Call(moe_linear_op(), {x, w, ids}, options).dispatch(options.precision);
}

}  // namespace tensoryard
