#include <tensoryard/sdk/elementwise.hpp>

#include "reference/reference.hpp"

namespace tensoryard::cpu::reference {
namespace {

using sdk::elementwise::Kind;

/// An operand as the formula reads it. A scalar keeps f32 precision beside narrower floats.
double real_operand(View view, int64_t element, Dtype working) {
  if (!view) {
    return 0;
  }
  const Dtype dtype = view.is_scalar() ? promote(working, f32) : working;
  // An i64 must not be rounded to f64 on its way to f32.
  return rounded(view.dtype() == i64 && dtype != f64
                     ? static_cast<float>(read_integer(view, element))
                     : read(view, element),
                 dtype);
}

int64_t integer_operand(View view, int64_t element, Dtype working) {
  int64_t value = view ? read_integer(view, element) : 0;
  sdk::visit_dense(working,
                   [&]<class T>() { value = sdk::convert<int64_t>(sdk::convert<T>(value)); });
  return value;
}

int64_t wrapped(int64_t value, Dtype dtype) {
  sdk::visit_dense(dtype, [&]<class T>() {
    if constexpr (std::integral<T>) {
      value = sdk::convert<int64_t>(static_cast<T>(value));
    }
  });
  return value;
}

void apply(const Call& call, double (*on_reals)(double, double, double),
           int64_t (*on_integers)(int64_t, int64_t, int64_t)) {
  const View out = call.result();
  const Dtype working = call.working();
  for_each(call, sdk::walk(call.operand(0), call.operand(1), call.operand(2), out), [&](auto at) {
    const auto evaluate = [&](auto formula, auto operand) {
      return formula(operand(call.operand(0), at[0], working),
                     operand(call.operand(1), at[1], working),
                     operand(call.operand(2), at[2], working));
    };
    if (is_float(working)) {
      write(out, at[3], evaluate(on_reals, real_operand));
    } else {
      write(out, at[3], wrapped(evaluate(on_integers, integer_operand), out.dtype()));
    }
  });
}

template <class Op>
void run(const Call& call) {
  if constexpr (Op::kind == Kind::real) {
    apply(call, sdk::elementwise::apply<Op, double>, nullptr);
  } else {
    apply(call, sdk::elementwise::apply<Op, double>, sdk::elementwise::apply<Op, int64_t>);
  }
}

}  // namespace

void add_elementwise(sdk::Kernels& kernels) {
  sdk::elementwise::All::each([&]<class Op>() {
    kernels.add({.op = Op::name,
                 .operands = std::vector(Op::arity, sdk::any_dense | sdk::scalar),
                 .result = sdk::any_dense,
                 .flags = TY_IN_PLACE,
                 .run = run<Op>});
  });
}

}  // namespace tensoryard::cpu::reference
