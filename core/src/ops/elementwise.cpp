// The elementwise ops. The SDK lists them, with their formulas; the rules for dtypes are here.
#include <tensoryard/sdk/elementwise.hpp>

#include "dispatch/call.hpp"

namespace tensoryard {
namespace internal {
namespace {

using namespace sdk::elementwise;

template <class Formula, class... Among>
constexpr bool is_one_of = (std::is_same_v<Formula, Among> || ...);

int category(Dtype dtype) { return is_float(dtype) ? 2 : static_cast<int>(dtype != boolean); }

/// As in PyTorch: tensors with axes decide; those without, and then scalars, count only if they are
/// of a higher category.
Dtype promoted(const Call& call, int first) {
  std::array<std::optional<Dtype>, 3> tiers;
  for (int index = first; index < call.operand_count(); ++index) {
    if (call.has(index)) {
      const bool is_scalar = call.is_scalar(index);
      const Dtype dtype = is_scalar && call[index].dtype() == f64 ? f32 : call.value_dtype(index);
      std::optional<Dtype>& tier = tiers[is_scalar ? 2 : static_cast<int>(call[index].rank() == 0)];
      tier = tier && tier != dtype ? promote(*tier, dtype) : dtype;
    }
  }
  std::optional<Dtype> result;
  for (const std::optional<Dtype>& tier : tiers) {
    result = tier && (!result || category(*tier) > category(*result)) ? tier : result;
  }
  return result.value_or(f32);
}

/// What a rule for dtypes needs to know of an op.
struct Manner {
  Kind kind;
  int first_value;
  bool takes_bool;
  bool wraps;
};

/// Kernels convert a scalar as `cast` does, so give them one that this leaves right.
void settle_scalar(Call& call, int index, const Manner& manner) {
  const Scalar given = scalar_of(call[index]);
  const std::int64_t whole = given.value().integer;
  sdk::visit_dense(call.working, [&]<class T>() {
    if constexpr (sdk::NarrowElement<T>) {
      if (manner.kind == Kind::comparison) {
        call.replace(index, Scalar(sdk::convert<double>(sdk::convert<T>(given.value().real))));
      }
    } else if constexpr (std::integral<T>) {
      if (std::in_range<T>(whole)) {
        return;
      }
      if (manner.kind == Kind::comparison) {
        call.working = i64;
        return;
      }
      call.require(manner.wraps, ErrorCode::argument, "{} is {}, which {} cannot hold",
                   call.operand_info(index).name, whole, call.working);
      call.replace(index, Scalar(static_cast<T>(whole)));
    }
  });
}

[[gnu::noinline]] void infer_elementwise(Call& call, const Manner& manner) {
  const Dtype natural = promoted(call, manner.first_value);
  call.working = manner.kind == Kind::real && !is_float(natural) ? f32 : natural;
  if (manner.kind == Kind::comparison) {
    call.returns_only(boolean);
  } else {
    call.dtype = call.asked_dtype.value_or(call.working);
    call.require(!is_quantized(call.dtype) && category(call.dtype) >= category(call.working),
                 ErrorCode::dtype, "dtype is {}, but the values are {}; use `cast` for that",
                 call.dtype, call.working);
    call.working = call.dtype;
  }
  call.require(manner.takes_bool || call.working != boolean, ErrorCode::dtype,
               "it takes numbers, not bool");
  for (int index = 0; index < call.operand_count(); ++index) {
    if (call.is_scalar(index)) {
      settle_scalar(call, index, manner);
    }
  }
  call.broadcast_all();
}

/// Kernels always get both bounds.
void complete_bounds(Call& call) {
  call.require(call.has(1) || call.has(2), ErrorCode::argument, "it needs min or max");
  for (const int index : {1, 2}) {
    if (!call.has(index)) {
      const double far = index == 1 ? -INFINITY : INFINITY;
      sdk::visit_dense(call.working, [&]<class T>() {
        call.replace(index, is_float(call.working)
                                ? Scalar(far)
                                : Scalar(sdk::convert<std::int64_t>(sdk::convert<T>(far))));
      });
      call.broadcast(index, call.shape);
    }
  }
}

/// The usual call, whose time is mostly spent here: float tensors of one dtype and shape.
bool infer_uniform(Call& call) {
  const Tensor* const first = call.operands[0];
  const Dtype dtype = first->dtype();
  bool is_uniform = dtype >= f16 && dtype <= f32 && !call.asked_dtype;
  for (int index = 1; index < call.operand_count(); ++index) {
    const Tensor* const other = call.operands[index];
    is_uniform = is_uniform && other != nullptr && other->dtype() == dtype &&
                 has_shape(*other, extents_of(*first));
  }
  if (is_uniform) {
    call.dtype = call.working = dtype;
    call.shape.assign(extents_of(*first));
  }
  return is_uniform;
}

template <class Formula>
void infer(Call& call) {
  if (Formula::kind != Kind::comparison && infer_uniform(call)) {
    return;
  }
  infer_elementwise(call, {.kind = Formula::kind,
                           .first_value = is_one_of<Formula, Where> ? 1 : 0,
                           .takes_bool = Formula::kind == Kind::comparison ||
                                         is_one_of<Formula, Add, Mul, Maximum, Minimum, Where>,
                           .wraps = is_one_of<Formula, Add, Sub, Mul>});
  if constexpr (is_one_of<Formula, Clamp>) {
    complete_bounds(call);
  }
}

OpInfo describe(std::string_view name, int arity, Kind kind) {
  const Accuracy accuracy =
      kind == Kind::real || name == Pow::name ? Accuracy::rounded : Accuracy::exact;
  const OperandInfo a{.name = "a", .takes_scalar = true};
  const OperandInfo b{.name = "b", .takes_scalar = true};
  if (name == Where::name) {
    return {name,
            "a where the condition holds, else b",
            {{"condition", OperandInfo::Kind::condition}, a, b},
            {},
            {"[3,256] [3,256] [256]", "[4,1] [37] 0", "[5] 1 2.5"}};
  }
  if (name == Clamp::name) {
    return {name,
            "x, raised to min and then lowered to max",
            {{"x"},
             {.name = "min", .is_optional = true, .takes_scalar = true},
             {.name = "max", .is_optional = true, .takes_scalar = true}},
            {},
            {"[3,256] min=0 max=1", "[4,37] min=[37]", "[9] max=0.5"}};
  }
  if (arity == 1) {
    return {name, "Elementwise", {{"x"}}, {}, {"[3,256]", "[2,5,37]", "[]"}, accuracy};
  }
  return {name,
          "Elementwise, with broadcasting",
          {a, b},
          {},
          {"[3,256] [3,256]", "[2,1,37] [5,1]", "[41] 3", "0.3 [41]", "[0,4] [4]"},
          accuracy};
}

template <class Formula>
const Op& definition() {
  static const Op op{.info = describe(Formula::name, Formula::arity, Formula::kind),
                     .infer = infer<Formula>,
                     .converts_operands = true,
                     .is_pointwise = true};
  return op;
}

[[gnu::noinline]] Tensor apply(const Op& op, std::initializer_list<Operand> operands,
                               const ResultOptions& options) {
  return Call(op, operands, options).dispatch();
}

Operand bound(const std::variant<Tensor, Scalar>& given) {
  return std::visit([](const auto& value) { return Operand(value); }, given);
}

}  // namespace

Ops elementwise_ops() {
  Ops ops;
  All::each([&]<class Formula>() { ops.push_back(&definition<Formula>()); });
  return ops;
}

}  // namespace internal

using namespace internal;

Tensor where(const Tensor& condition, const Operand& a, const Operand& b,
             const ResultOptions& options) {
  return apply(definition<Where>(), {condition, a, b}, options);
}

Tensor clamp(const Tensor& x, const ClampOptions& options) {
  return Call(definition<Clamp>(), {x, bound(options.min), bound(options.max)}, options).dispatch();
}

#define TY_BINARY(function, Formula)                                                  \
  Tensor function(const Operand& a, const Operand& b, const ResultOptions& options) { \
    return apply(definition<Formula>(), {a, b}, options);                             \
  }
#define TY_UNARY(function, Formula)                                \
  Tensor function(const Tensor& x, const ResultOptions& options) { \
    return apply(definition<Formula>(), {x}, options);             \
  }

TY_BINARY(add, Add)
TY_BINARY(sub, Sub)
TY_BINARY(mul, Mul)
TY_BINARY(div, Div)
TY_BINARY(pow, Pow)
TY_BINARY(maximum, Maximum)
TY_BINARY(minimum, Minimum)
TY_BINARY(eq, Eq)
TY_BINARY(ne, Ne)
TY_BINARY(lt, Lt)
TY_BINARY(le, Le)
TY_BINARY(gt, Gt)
TY_BINARY(ge, Ge)
TY_UNARY(neg, Neg)
TY_UNARY(abs, Abs)
TY_UNARY(sign, Sign)
TY_UNARY(floor, Floor)
TY_UNARY(ceil, Ceil)
TY_UNARY(round, Round)
TY_UNARY(recip, Recip)
TY_UNARY(square, Square)
TY_UNARY(sqrt, Sqrt)
TY_UNARY(rsqrt, Rsqrt)
TY_UNARY(exp, Exp)
TY_UNARY(log, Log)
TY_UNARY(sin, Sin)
TY_UNARY(cos, Cos)
TY_UNARY(tanh, Tanh)
TY_UNARY(erf, Erf)
TY_UNARY(sigmoid, Sigmoid)
TY_UNARY(relu, Relu)
TY_UNARY(silu, Silu)
TY_UNARY(gelu, Gelu)
TY_UNARY(gelu_tanh, GeluTanh)

}  // namespace tensoryard
