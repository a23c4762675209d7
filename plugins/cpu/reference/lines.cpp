// cumsum, sort and topk.
#include <cmath>
#include <numeric>
#include <span>
#include <tensoryard/sdk/lines.hpp>

#include "reference/reference.hpp"

namespace tensoryard::cpu::reference {
namespace {

void cumsum(const Call& call) {
  const View x = call.operand(0);
  const auto lines = sdk::Lines::of(call);
  for_each(
      call, lines.starts,
      [&](auto at) {
        double real = 0;
        std::uint64_t whole = 0;  // wraps
        for (int64_t index = 0; index < lines.length; ++index) {
          const int64_t source = at[0] + (index * lines.steps[0]);
          const int64_t target = at[1] + (index * lines.steps[1]);
          if (is_float(call.result().dtype())) {
            write(call.result(), target, real += read(x, source));
          } else {
            write(call.result(), target, static_cast<int64_t>(whole += read_integer(x, source)));
          }
        }
      },
      16);
}

/// NaN is above every number.
bool is_below(View x, int64_t a, int64_t b) {
  if (!is_float(x.dtype())) {
    return read_integer(x, a) < read_integer(x, b);
  }
  return !std::isnan(read(x, a)) && (std::isnan(read(x, b)) || read(x, a) < read(x, b));
}

/// Each worker has room for a line's indices.
std::optional<int64_t> prepare_order(const Call& call) {
  return byte_size(i64, sdk::Lines::of(call).length * call.workers());
}

void order(const Call& call) {
  const View x = call.operand(0);
  const bool is_descending = call.option(1).integer != 0;
  const auto lines = sdk::Lines::of(call);
  call.parallel_for(lines.count(), [&](int64_t line, int worker) {
    const auto at = lines.starts[line];
    const auto place = [&](int view, int64_t index) {
      return at[view] + (index * lines.steps[view]);
    };
    const std::span indices(reinterpret_cast<int64_t*>(call.scratch()) + (worker * lines.length),
                            lines.length);
    const auto precedes = [&](int64_t a, int64_t b) {
      return is_below(x, place(0, is_descending ? b : a), place(0, is_descending ? a : b));
    };
    std::ranges::iota(indices, 0);
    std::ranges::sort(indices, [&](int64_t a, int64_t b) {
      return a < b ? !precedes(b, a) : precedes(a, b);  // the lower index wins a tie
    });
    for (int64_t rank = 0; rank < lines.kept; ++rank) {
      copy_element(x, place(0, indices[rank]), call.result(), place(1, rank));
      write(call.result(1), place(2, rank), indices[rank]);
    }
  });
}

}  // namespace

void add_lines(sdk::Kernels& kernels) {
  kernels.add({.op = "cumsum",
               .operands = {sdk::any_dense},
               .result = sdk::any_dense,
               .options = "axis",
               .run = cumsum});
  for (const auto& [op, options] :
       {std::pair("sort", "axis descending"), {"topk", "axis largest k"}}) {
    kernels.add({.op = op,
                 .operands = {sdk::any_dense},
                 .result = sdk::any_dense,
                 .second_result = {i64},
                 .options = options,
                 .prepare = prepare_order,
                 .run = order});
  }
}

}  // namespace tensoryard::cpu::reference
