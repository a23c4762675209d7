// Reductions and softmax.
#include <cmath>
#include <tensoryard/sdk/reduction.hpp>

#include "reference/reference.hpp"

namespace tensoryard::cpu::reference {
namespace {

template <bool IsMean>
void sum(const Call& call) {
  const View x = call.operand(0);
  const auto [outer, inner] = sdk::Reduction::of(call);
  for_each(
      call, outer,
      [&, &inner = inner](auto at) {
        double real = 0;
        std::uint64_t whole = 0;  // wraps
        for (int64_t index = 0; index < inner.count(); ++index) {
          real += read(x, at[0] + inner[index][0]);
          whole += is_float(x.dtype()) ? 0 : read_integer(x, at[0] + inner[index][0]);
        }
        if (is_float(call.result().dtype())) {
          write(call.result(), at[1], IsMean ? real / static_cast<double>(inner.count()) : real);
        } else {
          write(call.result(), at[1], static_cast<int64_t>(whole));
        }
      },
      16);
}

/// Whether the element `candidate` takes the place of `best`. NaN beats all but an earlier NaN.
bool beats(View x, int64_t candidate, int64_t best, bool seeks_greatest) {
  if (!is_float(x.dtype())) {
    return seeks_greatest ? read_integer(x, candidate) > read_integer(x, best)
                          : read_integer(x, candidate) < read_integer(x, best);
  }
  const double value = read(x, candidate);
  const double held = read(x, best);
  return !std::isnan(held) && (std::isnan(value) || (seeks_greatest ? value > held : value < held));
}

template <bool SeeksGreatest, bool GivesIndex>
void extreme(const Call& call) {
  const View x = call.operand(0);
  const auto [outer, inner] = sdk::Reduction::of(call);
  for_each(
      call, outer,
      [&, &inner = inner](auto at) {
        int64_t best = 0;
        for (int64_t index = 1; index < inner.count(); ++index) {
          best = beats(x, at[0] + inner[index][0], at[0] + inner[best][0], SeeksGreatest) ? index
                                                                                          : best;
        }
        if (GivesIndex) {
          write(call.result(), at[1], best);
        } else {
          copy_element(x, at[0] + inner[best][0], call.result(), at[1]);
        }
      },
      16);
}

void softmax(const Call& call) {
  const auto axis = static_cast<int>(call.option(0).integer);
  const TyTensor source = call.operand(0).with_last(axis);
  const TyTensor target = call.result().with_last(axis);
  const View x = source;
  const View out = target;
  for_each(
      call, sdk::walk(x.without_last(), out),
      [&](auto at) {
        const auto x_at = [&](int64_t column) { return read(x, at[0] + (column * x.stride(-1))); };
        double peak = std::numeric_limits<double>::lowest();
        for (int64_t column = 0; column < x.extent(-1); ++column) {
          peak = std::max(peak, x_at(column));
        }
        double total = 0;
        for (int64_t column = 0; column < x.extent(-1); ++column) {
          total += std::exp(x_at(column) - peak);
        }
        for (int64_t column = 0; column < x.extent(-1); ++column) {
          write(out, at[1] + (column * out.stride(-1)),
                total == 0 ? 0 : std::exp(x_at(column) - peak) / total);
        }
      },
      16);
}

}  // namespace

void add_reductions(sdk::Kernels& kernels) {
  const auto add = [&](const char* op, sdk::Run run) {
    kernels.add({.op = op,
                 .operands = {sdk::any_dense},
                 .result = sdk::any_dense,
                 .options = "axis keepdims",
                 .run = run});
  };
  add("sum", sum<false>);
  add("mean", sum<true>);
  add("min", extreme<false, false>);
  add("max", extreme<true, false>);
  add("argmin", extreme<false, true>);
  add("argmax", extreme<true, true>);
  kernels.add({.op = "softmax",
               .operands = {sdk::any_float},
               .result = sdk::any_float,
               .options = "axis",
               .run = softmax});
}

}  // namespace tensoryard::cpu::reference
