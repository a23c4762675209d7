// Each elementwise op on single numbers: f32, f64, or an integer type, in which it wraps. Kernels
// for any device loop over these.
#pragma once

#include <cmath>
#include <concepts>
#include <tensoryard/sdk/dense.hpp>

namespace tensoryard::sdk::elementwise {

/// What the op does with the working dtype.
enum class Kind : std::uint8_t {
  numeric,     ///< any working dtype, which is the result's
  real,        ///< floats only
  comparison,  ///< any working dtype; the result is bool
};

template <int Arity, Kind OpKind>
struct Traits {
  static constexpr int arity = Arity;
  static constexpr Kind kind = OpKind;
};

/// A type in which T's arithmetic wraps instead of overflowing.
template <class T>
using Wrapping =
    std::conditional_t<std::floating_point<T>, T,
                       std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>>;

template <class T>
TY_PORTABLE Wrapping<T> wrapping(T value) {
  return static_cast<Wrapping<T>>(value);
}

template <class T>
TY_PORTABLE bool is_nan(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

template <class T>
TY_PORTABLE T power(T base, T exponent) {
  if constexpr (std::floating_point<T>) {
    return std::pow(base, exponent);
  } else {
    if constexpr (std::is_signed_v<T>) {
      if (exponent < 0 && base != 1 && base != -1) {
        return 0;
      }
    }
    Wrapping<T> result = 1;
    Wrapping<T> square = wrapping(base);
    for (Wrapping<T> bits = wrapping(exponent); bits != 0; bits >>= 1, square *= square) {
      result *= (bits & 1) != 0 ? square : 1;
    }
    return static_cast<T>(result);
  }
}

template <class T>
TY_PORTABLE T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and a parameter list.
#define TY_ELEMENTWISE(Type, op_name, arity, kind, parameters, formula) \
  struct Type : Traits<arity, Kind::kind> {                             \
    static constexpr const char* name = op_name;                        \
    template <class T>                                                  \
    TY_PORTABLE static T apply parameters {                             \
      return static_cast<T>(formula);                                   \
    }                                                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
TY_ELEMENTWISE(Add, "add", 2, numeric, (T a, T b), wrapping(a) + wrapping(b));
TY_ELEMENTWISE(Sub, "sub", 2, numeric, (T a, T b), wrapping(a) - wrapping(b));
TY_ELEMENTWISE(Mul, "mul", 2, numeric, (T a, T b), wrapping(a) * wrapping(b));
TY_ELEMENTWISE(Div, "div", 2, real, (T a, T b), a / b);
TY_ELEMENTWISE(Pow, "pow", 2, numeric, (T a, T b), power(a, b));
TY_ELEMENTWISE(Maximum, "maximum", 2, numeric, (T a, T b), a > b || is_nan(a) ? a : b);
TY_ELEMENTWISE(Minimum, "minimum", 2, numeric, (T a, T b), a < b || is_nan(a) ? a : b);
TY_ELEMENTWISE(Eq, "eq", 2, comparison, (T a, T b), a == b);
TY_ELEMENTWISE(Ne, "ne", 2, comparison, (T a, T b), a != b);
TY_ELEMENTWISE(Lt, "lt", 2, comparison, (T a, T b), a < b);
TY_ELEMENTWISE(Le, "le", 2, comparison, (T a, T b), a <= b);
TY_ELEMENTWISE(Gt, "gt", 2, comparison, (T a, T b), a > b);
TY_ELEMENTWISE(Ge, "ge", 2, comparison, (T a, T b), a >= b);
TY_ELEMENTWISE(Where, "where", 3, numeric, (T condition, T a, T b), condition != 0 ? a : b);
TY_ELEMENTWISE(Clamp, "clamp", 3, numeric, (T x, T low, T high),
               Minimum::apply(Maximum::apply(x, low), high));
TY_ELEMENTWISE(Neg, "neg", 1, numeric, (T x), -wrapping(x));
TY_ELEMENTWISE(Abs, "abs", 1, numeric, (T x), x > 0 ? wrapping(x) : Wrapping<T>{0} - wrapping(x));
TY_ELEMENTWISE(Sign, "sign", 1, numeric, (T x), x > 0 ? 1 : (x == 0 || is_nan(x) ? 0 : -1));
TY_ELEMENTWISE(Floor, "floor", 1, numeric, (T x), std::integral<T> ? x : T(std::floor(x)));
TY_ELEMENTWISE(Ceil, "ceil", 1, numeric, (T x), std::integral<T> ? x : T(std::ceil(x)));
TY_ELEMENTWISE(Round, "round", 1, numeric, (T x), std::integral<T> ? x : T(std::rint(x)));
TY_ELEMENTWISE(Square, "square", 1, numeric, (T x), wrapping(x) * wrapping(x));
TY_ELEMENTWISE(Relu, "relu", 1, numeric, (T x), Maximum::apply(x, T{0}));
TY_ELEMENTWISE(Recip, "recip", 1, real, (T x), 1 / x);
TY_ELEMENTWISE(Sqrt, "sqrt", 1, real, (T x), std::sqrt(x));
TY_ELEMENTWISE(Rsqrt, "rsqrt", 1, real, (T x), 1 / std::sqrt(x));
TY_ELEMENTWISE(Exp, "exp", 1, real, (T x), std::exp(x));
TY_ELEMENTWISE(Log, "log", 1, real, (T x), std::log(x));
TY_ELEMENTWISE(Sin, "sin", 1, real, (T x), std::sin(x));
TY_ELEMENTWISE(Cos, "cos", 1, real, (T x), std::cos(x));
TY_ELEMENTWISE(Tanh, "tanh", 1, real, (T x), std::tanh(x));
TY_ELEMENTWISE(Erf, "erf", 1, real, (T x), std::erf(x));
TY_ELEMENTWISE(Sigmoid, "sigmoid", 1, real, (T x), sigmoid(x));
TY_ELEMENTWISE(Silu, "silu", 1, real, (T x), x * sigmoid(x));
// Both GELUs are written without 1 + erf and 1 + tanh, which cancel for negative x.
TY_ELEMENTWISE(Gelu, "gelu", 1, real, (T x), x / 2 * std::erfc(x * T(-0.7071067811865476)));
TY_ELEMENTWISE(GeluTanh, "gelu_tanh", 1, real, (T x),
               x * sigmoid(T(1.5957691216057308) * (x + (T(0.044715) * x * x * x))));
// clang-format on

#undef TY_ELEMENTWISE

using All = Types<Add, Sub, Mul, Div, Pow, Maximum, Minimum, Eq, Ne, Lt, Le, Gt, Ge, Where, Clamp,
                  Neg, Abs, Sign, Floor, Ceil, Round, Square, Relu, Recip, Sqrt, Rsqrt, Exp, Log,
                  Sin, Cos, Tanh, Erf, Sigmoid, Silu, Gelu, GeluTanh>;

/// Applies Op to the first `Op::arity` of three values.
template <class Op, class T>
TY_PORTABLE T apply(T a, T b, T c) {
  if constexpr (Op::arity == 1) {
    return Op::apply(a);
  } else if constexpr (Op::arity == 2) {
    return Op::apply(a, b);
  } else {
    return Op::apply(a, b, c);
  }
}

}  // namespace tensoryard::sdk::elementwise
