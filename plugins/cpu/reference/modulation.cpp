// The modulation ops, the gated activations and the norms.
#include <tensoryard/sdk/elementwise.hpp>

#include "reference/reference.hpp"

namespace tensoryard::cpu::reference {
namespace {

/// A value and the dtype that it has in a formula. Each step rounds to its operands' promoted one.
struct Term {
  double value;
  Dtype dtype;

  friend Term operator+(Term a, Term b) { return step(a.value + b.value, a, b); }
  friend Term operator*(Term a, Term b) { return step(a.value * b.value, a, b); }

  static Term step(double exact, Term a, Term b) {
    const Dtype dtype = promote(a.dtype, b.dtype);
    return {rounded(exact, dtype), dtype};
  }
};

Term term(View view, int64_t element) { return {read(view, element), view.dtype()}; }

double modulated(Term x, Term scale, Term shift) {
  return ((x * (Term{1, scale.dtype} + scale)) + shift).value;
}

void ada_values(const Call& call) {
  const View table = call.operand(0);
  const View timestep = call.operand(1);
  const View out = call.result();
  const int64_t width = table.extent(1);
  for (int64_t p = 0; p < table.extent(0); ++p) {
    const TyTensor part = timestep.narrowed(-1, p * width, width);
    const TyTensor target = View(out.narrowed(0, p, 1)).with_last(0);
    TyTensor row = part;
    row.storage = &table.storage();
    row.offset = table.offset() + (p * table.stride(0));
    std::ranges::fill(row.strides, 0);
    row.strides[row.rank - 1] = table.stride(1);
    for_each(call, sdk::walk(part, row, target), [&](auto at) {
      write(out, at[2],
            rounded(read(table, at[1]), out.dtype()) + rounded(read(timestep, at[0]), out.dtype()));
    });
  }
}

template <double (*Formula)(Term, Term, Term)>
void pointwise(const Call& call) {
  const View out = call.result();
  for_each(call, sdk::walk(call.operand(0), call.operand(1), call.operand(2), out), [&](auto at) {
    write(out, at[3],
          Formula(term(call.operand(0), at[0]), term(call.operand(1), at[1]),
                  term(call.operand(2), at[2])));
  });
}

double gated(Term x, Term update, Term gate) { return (x + (update * gate)).value; }

template <class Activation>
void gate(const Call& call) {
  for_each(call, sdk::walk(call.operand(0), call.operand(1), call.result()), [&](auto at) {
    const Term given = term(call.operand(0), at[0]);
    const Term activated = Term::step(Activation::apply(given.value), given, given);
    write(call.result(), at[2], (activated * term(call.operand(1), at[1])).value);
  });
}

struct NormOperands {
  View weight, bias, scale, shift;
  bool is_centred;
};

void normalize(const Call& call, const NormOperands& with) {
  const View x = call.operand(0);
  const View out = call.result();
  const int64_t width = x.extent(-1);
  for_each(
      call, sdk::walk(x.without_last(), with.weight, with.bias, with.scale, with.shift, out),
      [&](auto row) {
        const auto x_at = [&](int64_t column) { return read(x, row[0] + (column * x.stride(-1))); };
        double mean = 0;
        for (int64_t column = 0; with.is_centred && column < width; ++column) {
          mean += x_at(column);
        }
        mean /= static_cast<double>(width);
        double squares = 0;
        for (int64_t column = 0; column < width; ++column) {
          squares += (x_at(column) - mean) * (x_at(column) - mean);
        }
        const double deviation =
            std::sqrt((squares / static_cast<double>(width)) + call.option(0).real);
        for (int64_t column = 0; column < width; ++column) {
          const auto of = [&](View view, int slot) {
            return term(view, row[slot] + (column * view.stride(-1)));
          };
          double value = (x_at(column) - mean) / deviation;
          value = with.weight ? value * of(with.weight, 1).value : value;
          value = with.bias ? value + of(with.bias, 2).value : value;
          if (with.scale) {
            const Dtype dtype = promote(x.dtype(), x.dtype());
            value = modulated({rounded(value, dtype), dtype}, of(with.scale, 3), of(with.shift, 4));
          }
          write(out, row[5] + (column * out.stride(-1)), value);
        }
      },
      16);
}

void rms_norm(const Call& call) {
  normalize(call, {.weight = call.operand(1), .is_centred = false});
}

void layer_norm(const Call& call) {
  normalize(call, {.weight = call.operand(1), .bias = call.operand(2), .is_centred = true});
}

void norm_modulate(const Call& call) {
  normalize(call, {call.operand(3), call.operand(4), call.operand(1), call.operand(2),
                   call.option(1).integer != 0});
}

}  // namespace

void add_modulation(sdk::Kernels& kernels) {
  const auto add = [&](const char* op, std::size_t operands, const char* options, sdk::Run run) {
    kernels.add({.op = op,
                 .operands = std::vector(operands, sdk::any_float),
                 .result = sdk::any_float,
                 .options = options,
                 .run = run});
  };
  add("ada_values", 2, "", ada_values);
  add("modulate", 3, "", pointwise<modulated>);
  add("gated_residual", 3, "", pointwise<gated>);
  add("swiglu", 2, "", gate<sdk::elementwise::Silu>);
  add("geglu", 2, "", gate<sdk::elementwise::Gelu>);
  add("rms_norm", 2, "eps", rms_norm);
  add("layer_norm", 3, "eps", layer_norm);
  add("norm_modulate", 5, "eps norm", norm_modulate);
}

}  // namespace tensoryard::cpu::reference
