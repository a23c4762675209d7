// The elementwise ops: f32 vectors for f32, f16 and bf16, and plain loops for the other dtypes.
#include <tensoryard/sdk/elementwise.hpp>

#include "tuned/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

namespace op = sdk::elementwise;

struct Cube : op::Square {};

HWY_INLINE Floats truth(hn::Mask<decltype(df)> holds) {
  return hn::IfThenElseZero(holds, splat(1));
}

// Highway's emulation rounds through an integer, which NaN and large values do not fit.
#if TY_REAL_VECTORS
HWY_INLINE Floats on(op::Floor /*op*/, Floats x) { return hn::Floor(x); }
HWY_INLINE Floats on(op::Ceil /*op*/, Floats x) { return hn::Ceil(x); }
HWY_INLINE Floats on(op::Round /*op*/, Floats x) { return hn::Round(x); }
#else
template <class Op>
HWY_INLINE Floats on(Op /*op*/, Floats x) {
  return by_lane([](float a, float) { return Op::apply(a); }, x, x);
}
#endif

// clang-format off
// NOLINTBEGIN(readability-named-parameter): the first parameter only picks the overload.
HWY_INLINE Floats on(op::Add, Floats a, Floats b) { return hn::Add(a, b); }
HWY_INLINE Floats on(op::Sub, Floats a, Floats b) { return hn::Sub(a, b); }
HWY_INLINE Floats on(op::Mul, Floats a, Floats b) { return hn::Mul(a, b); }
HWY_INLINE Floats on(op::Div, Floats a, Floats b) { return hn::Div(a, b); }
HWY_INLINE Floats on(op::Pow, Floats a, Floats b) { return math::pow(a, b); }
HWY_INLINE Floats on(op::Eq, Floats a, Floats b) { return truth(hn::Eq(a, b)); }
HWY_INLINE Floats on(op::Ne, Floats a, Floats b) { return truth(hn::Not(hn::Eq(a, b))); }
HWY_INLINE Floats on(op::Lt, Floats a, Floats b) { return truth(hn::Lt(a, b)); }
HWY_INLINE Floats on(op::Le, Floats a, Floats b) { return truth(hn::Le(a, b)); }
HWY_INLINE Floats on(op::Gt, Floats a, Floats b) { return truth(hn::Gt(a, b)); }
HWY_INLINE Floats on(op::Ge, Floats a, Floats b) { return truth(hn::Ge(a, b)); }
HWY_INLINE Floats on(op::Neg, Floats x) { return hn::Neg(x); }
HWY_INLINE Floats on(op::Abs, Floats x) { return hn::Abs(x); }
HWY_INLINE Floats on(op::Square, Floats x) { return hn::Mul(x, x); }
HWY_INLINE Floats on(Cube, Floats x) { return hn::Mul(hn::Mul(x, x), x); }
HWY_INLINE Floats on(op::Recip, Floats x) { return hn::Div(splat(1), x); }
HWY_INLINE Floats on(op::Sqrt, Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats on(op::Rsqrt, Floats x) { return hn::Div(splat(1), hn::Sqrt(x)); }
HWY_INLINE Floats on(op::Exp, Floats x) { return math::exp(x); }
HWY_INLINE Floats on(op::Log, Floats x) { return math::log(x); }
HWY_INLINE Floats on(op::Sin, Floats x) { return math::sin(x); }
HWY_INLINE Floats on(op::Cos, Floats x) { return math::cos(x); }
HWY_INLINE Floats on(op::Tanh, Floats x) { return math::tanh(x); }
HWY_INLINE Floats on(op::Erf, Floats x) { return math::erf(x); }
HWY_INLINE Floats on(op::Sigmoid, Floats x) { return math::sigmoid(x); }
HWY_INLINE Floats on(op::Gelu, Floats x) { return hn::Mul(x, math::normal_cdf(x)); }
// clang-format on

HWY_INLINE Floats on(op::Silu, Floats x) {
  return hn::Div(x, hn::Add(splat(1), math::exp(hn::Neg(x))));
}
HWY_INLINE Floats on(op::GeluTanh, Floats x) {
  const Floats inner =
      hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(-0.0713548163F), splat(-1.59576912F)));
  return hn::Div(x, hn::Add(splat(1), math::exp(inner)));
}
HWY_INLINE Floats on(op::Maximum, Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}
HWY_INLINE Floats on(op::Minimum, Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}
HWY_INLINE Floats on(op::Relu, Floats x) { return on(op::Maximum{}, x, splat(0)); }
HWY_INLINE Floats on(op::Sign, Floats x) {
  return hn::Sub(truth(hn::Gt(x, splat(0))), truth(hn::Lt(x, splat(0))));
}
HWY_INLINE Floats on(op::Where, Floats condition, Floats a, Floats b) {
  return hn::IfThenElse(hn::Eq(condition, splat(0)), b, a);
}
HWY_INLINE Floats on(op::Clamp, Floats x, Floats low, Floats high) {
  return on(op::Minimum{}, on(op::Maximum{}, x, low), high);
}
// NOLINTEND(readability-named-parameter)

template <class Op, class Codec>
HWY_FLATTEN void loop(const Inputs& strips, const Strip& target, int64_t length) {
  const Inputs in = copy_of(strips);
  const Strip out = copy_of(target);
  for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
    const Pair x = Codec::read(in[0], index, count);
    if constexpr (Op::arity == 1) {
      Codec::write({on(Op{}, x.a), on(Op{}, x.b)}, out, index, count);
    } else if constexpr (Op::arity == 2) {
      const Pair y = Codec::read(in[1], index, count);
      Codec::write({on(Op{}, x.a, y.a), on(Op{}, x.b, y.b)}, out, index, count);
    } else {
      const Pair y = Codec::read(in[1], index, count);
      const Pair z = Codec::read(in[2], index, count);
      Codec::write({on(Op{}, x.a, y.a, z.a), on(Op{}, x.b, y.b, z.b)}, out, index, count);
    }
  });
}

/// An op's vector loops for f32 strips, bf16 strips, and any.
struct Loops {
  Loop for_f32, for_bf16, for_any;
};

template <class Op, class... Others>
constexpr bool is_among = (std::is_same_v<Op, Others> || ...);

/// Whether an op gives only values that its operands' dtype holds.
template <class Op>
constexpr bool is_exact = is_among<Op, op::Neg, op::Abs, op::Sign, op::Relu, op::Floor, op::Ceil,
                                   op::Round, op::Maximum, op::Minimum, op::Clamp, op::Where>;

template <class Op>
constexpr Loops loops_of() {
  // Beside a long formula, AnyFloat's branches cost nothing, but its shuffles of bf16 do.
  if constexpr (TY_REAL_VECTORS) {
    constexpr bool is_long = Op::kind == op::Kind::real && Op::arity == 1;
    return {loop<Op, std::conditional_t<is_long, AnyFloat, F32>>,
            loop<Op, std::conditional_t<is_exact<Op>, ExactBf16, Bf16>>, loop<Op, AnyFloat>};
  } else {
    return {loop<Op, AnyFloat>, loop<Op, AnyFloat>, loop<Op, AnyFloat>};
  }
}

[[gnu::noinline]] bool is_exact_in_bf16(View scalar) {
  const auto value = scalar.read<float>(0);
  return static_cast<float>(Bfloat16(value)) == value;
}

/// A loop widens a narrower float by itself. A scalar that the working dtype would round stays f32.
Dtype strip_dtype(View operand, Dtype working) {
  if (operand.dtype() == working || !is_vector_float(working)) {
    return working;
  }
  if (operand.is_scalar()) {
    return working == bf16 && is_exact_in_bf16(operand) ? bf16 : f32;
  }
  return working == f32 && is_vector_float(operand.dtype()) ? operand.dtype() : working;
}

[[gnu::noinline]] void apply(const Call& call, int op, const Loops& loops) {
  const Dtype working =
      call.working() == boolean ? i8 : call.working();  // which makes any true a 1
  const auto read_as = [&](int index) {
    return call.operand(index) ? strip_dtype(call.operand(index), working) : working;
  };
  Mapping mapping{{call.operand(0), call.operand(1), call.operand(2)},
                  call.result(),
                  {read_as(0), read_as(1), read_as(2)},
                  working,
                  nullptr,
                  convert,
                  convert_sheet};
  if (is_vector_float(working)) {
    const Dtype shared = shared_dtype(mapping);
    mapping.loop =
        shared == f32 ? loops.for_f32 : (shared == bf16 ? loops.for_bf16 : loops.for_any);
  } else {
    mapping.loop = plain_loop(op, working);
  }
  map(call, mapping);
}

/// With all else known, the set-up for one dtype throughout folds to a few comparisons.
template <int Arity, Dtype Only>
[[gnu::noinline]] bool apply_at_once(const TyCall& call, Loop loop) {
  const auto operand = [&](int index) {
    return index < Arity ? View(call.operands[index]) : View();
  };
  return map_at_once(
      {{operand(0), operand(1), operand(2)}, call.results[0], {Only, Only, Only}, Only, loop});
}

/// The commonest powers are products.
const Loops& loops_of_power(View exponent) {
  static constexpr std::array loops{loops_of<op::Square>(), loops_of<Cube>(), loops_of<op::Pow>()};
  const double value = exponent.is_scalar() ? exponent.read<double>(0) : 0;
  return loops[value == 2 ? 0 : (value == 3 ? 1 : 2)];
}

template <class Op, int Index>
void run(const Call& call) {
  static constexpr Loops own = loops_of<Op>();
  const Loops& loops = std::is_same_v<Op, op::Pow> ? loops_of_power(call.operand(1)) : own;
  const bool is_done =
      call.working() == f32
          ? apply_at_once<Op::arity, f32>(call.raw(), loops.for_f32)
          : call.working() == bf16 && apply_at_once<Op::arity, bf16>(call.raw(), loops.for_bf16);
  if (!is_done) {
    apply(call, Index, loops);
  }
}

template <class... Ops, int... Indices>
void add_rows(sdk::Kernels& kernels, sdk::Types<Ops...> /*ops*/,
              std::integer_sequence<int, Indices...> /*indices*/) {
  const sdk::Rule operand = sdk::any_dense | sdk::scalar;
  const sdk::Rule result = sdk::Rule{boolean, f16, bf16, f32, f64} | sdk::any_integer;
  const std::array<std::tuple<const char*, int, sdk::Run>, sizeof...(Ops)> rows{
      {{Ops::name, Ops::arity, run<Ops, Indices>}...}};
  for (const auto& [name, arity, entry] : rows) {
    kernels.add({.op = name,
                 .operands = std::vector(arity, operand),
                 .result = result,
                 .flags = TY_IN_PLACE,
                 .run = entry});
  }
}

}  // namespace

void add_elementwise(sdk::Kernels& kernels) {
  [&]<class... Ops>(sdk::Types<Ops...> ops) {
    add_rows(kernels, ops, std::make_integer_sequence<int, sizeof...(Ops)>{});
  }(op::All{});
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
