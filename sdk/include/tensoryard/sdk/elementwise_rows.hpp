// The rows of an elementwise op, for a device that computes floats in f32 and integers in i64.
#pragma once

#include <tensoryard/sdk/elementwise.hpp>
#include <tensoryard/sdk/plugin.hpp>

namespace tensoryard::sdk::elementwise {

struct Formula {
  const char* name;
  int arity;
  Kind kind;
};

template <class Op>
inline constexpr Formula formula_of{Op::name, Op::arity, Op::kind};

/// `on_floats` gets any mix of f16, bf16 and f32, and `on_integers` one dtype at a time. Either may
/// get scalars.
inline void add_rows(Kernels& kernels, const Formula& formula, Run on_floats, Run on_integers) {
  const auto add = [&](const Rule& values, std::uint32_t flags, Prepare works_in, Run run) {
    std::vector<Rule> operands(formula.arity, values | scalar);
    if (formula.name == std::string_view(Where::name)) {
      operands[0] = {boolean};
    }
    kernels.add({.op = formula.name,
                 .operands = operands,
                 .result = formula.kind == Kind::comparison ? Rule{boolean} : values,
                 .flags = TY_IN_PLACE | flags,
                 .prepare = works_in,
                 .run = run});
  };
  // A comparison's rules cannot name its working dtype: its result is bool.
  using Verdict = std::optional<std::int64_t>;
  add(
      {f16, bf16, f32}, 0,
      [](const Call& call) {
        return call.working() >= f16 && call.working() <= f32 ? Verdict(0) : Verdict();
      },
      on_floats);
  if (formula.kind != Kind::real) {
    add(
        Rule{boolean} | any_integer, TY_ONE_DTYPE,
        [](const Call& call) { return is_float(call.working()) ? Verdict() : Verdict(0); },
        on_integers);
  }
}

}  // namespace tensoryard::sdk::elementwise
