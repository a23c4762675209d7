#include <utility>

#include "ids.hpp"
#include "reference/reference.hpp"

namespace tensoryard::cpu::reference {
namespace {

void embedding(const Call& call) {
  const View table = call.operand(0);
  const View ids = call.operand(1);
  const View out = call.result();
  check_ids(ids, table.extent(0));
  for_each(
      call, sdk::walk(ids, out),
      [&](auto at) {
        Values values(table);
        const int64_t row = table.offset() + (read_integer(ids, at[0]) * table.stride(0));
        for (int64_t column = 0; column < table.extent(1); ++column) {
          const int64_t source = row + (column * table.stride(1));
          const int64_t target = at[1] + (column * out.stride(-1));
          if (is_quantized(table.dtype())) {
            write(out, target, values[source]);
          } else {
            copy_element(table, source, out, target);
          }
        }
      },
      16);
}

/// Elements that lie a step apart.
struct Line {
  View view;
  int64_t first;
  int64_t step;
};

double dot(Line a, Line b, int64_t length) {
  Values left(a.view);
  Values right(b.view);
  double sum = 0;
  for (int64_t k = 0; k < length; ++k) {
    sum += left[a.first + (k * a.step)] * right[b.first + (k * b.step)];
  }
  return sum;
}

void linear(const Call& call) {
  const View x = call.operand(0);
  const View w = call.operand(1);
  const View bias = call.operand(2);
  const View out = call.result();
  const auto rows = sdk::walk(x.without_last(), out);
  call.parallel_ranges(out.count(), 64, [&](int64_t first, int64_t end, int /*worker*/) {
    for (int64_t index = first; index < end; ++index) {
      const auto at = rows[index / w.extent(0)];
      const int64_t n = index % w.extent(0);
      const double sum = dot({x, at[0], x.stride(-1)},
                             {w, w.offset() + (n * w.stride(0)), w.stride(1)}, w.extent(1));
      write(out, at[1] + (n * out.stride(-1)),
            sum + (bias ? read(bias, bias.offset() + (n * bias.stride(0))) : 0));
    }
  });
}

void matmul(const Call& call) {
  const View out = call.result();
  // Each as a view of the result's shape that holds the start of its row or column.
  TyTensor rows = call.operand(0).raw();
  TyTensor columns = call.operand(1).raw();
  const int64_t row_step = std::exchange(rows.strides[out.rank() - 1], 0);
  const int64_t column_step = std::exchange(columns.strides[out.rank() - 2], 0);
  for_each(
      call, sdk::walk(out, rows, columns),
      [&](auto at) {
        write(out, at[0],
              dot({rows, at[1], row_step}, {columns, at[2], column_step},
                  call.operand(0).extent(-1)));
      },
      64);
}

void moe_linear(const Call& call) {
  const View x = call.operand(0);
  const View w = call.operand(1);
  const View ids = call.operand(2);
  const View out = call.result();
  check_ids(ids, w.extent(0));
  const auto rows = sdk::walk(ids, x, out);
  call.parallel_ranges(out.count(), 64, [&](int64_t first, int64_t end, int /*worker*/) {
    for (int64_t index = first; index < end; ++index) {
      const auto at = rows[index / w.extent(1)];
      const int64_t n = index % w.extent(1);
      const int64_t expert = w.offset() + (read_integer(ids, at[0]) * w.stride(0));
      write(
          out, at[2] + (n * out.stride(-1)),
          dot({x, at[1], x.stride(-1)}, {w, expert + (n * w.stride(1)), w.stride(2)}, w.extent(2)));
    }
  });
}

}  // namespace

void add_products(sdk::Kernels& kernels) {
  using namespace sdk;
  const Rule any_weight = any_float | any_quantized;
  kernels.add({.op = "embedding",
               .operands = {any_dense | any_quantized, any_integer},
               .result = any_dense,
               .run = embedding});
  kernels.add({.op = "linear",
               .operands = {any_weight, any_weight, any_float},
               .result = any_float,
               .options = "precision",
               .run = linear});
  kernels.add({.op = "matmul",
               .operands = {any_weight, any_weight},
               .result = any_float,
               .options = "precision",
               .run = matmul});
  kernels.add({.op = "moe_linear",
               .operands = {any_weight, any_weight, any_integer},
               .result = any_float,
               .options = "precision",
               .run = moe_linear});
}

}  // namespace tensoryard::cpu::reference
