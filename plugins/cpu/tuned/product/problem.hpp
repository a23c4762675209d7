#pragma once

#include "tuned/product/product.hpp"

namespace tensoryard::cpu {

/// Multiply-adds that are worth a task of their own.
inline constexpr int64_t work_per_task = 1 << 18;

/// Either op as: for each batch, `rows` rows of x times the columns of one weight matrix.
struct Problem {
  Problem(const Call& call, ProductOp op, Picks picks)
      : x(call.operand(0)),
        w(call.operand(1)),
        bias(call.operand(2)),
        out(call.result()),
        picked(picks.numbers),
        row_walk(sdk::walk(x.without_last(), out)),
        batch_walk(sdk::walk(w.without_last(2))),
        depth(x.extent(-1)),
        columns(out.extent(-1)),
        column_stride(w.stride(op == ProductOp::linear ? -2 : -1)),
        depth_stride(depth == 1 ? 1 : w.stride(op == ProductOp::linear ? -1 : -2)) {
    const bool shares_weights =
        batch_walk.steps()[0] == 0 && batch_walk.row_length() == batch_walk.count();
    batches = shares_weights ? 1 : batch_walk.count();
    rows = picks.count != 0 ? picks.count : row_walk.count() / batches;
  }

  [[nodiscard]] int64_t all_rows() const { return batches * rows; }

  [[nodiscard]] bool has_whole_blocks() const {
    const int length = info(w.dtype()).block_length;
    bool is_whole = depth_stride == 1 && depth % length == 0 && w.offset() % length == 0 &&
                    (columns == 1 || column_stride % length == 0);
    for (int axis = 0; axis < w.rank() - 2; ++axis) {
      is_whole &= w.extent(axis) == 1 || w.stride(axis) % length == 0;
    }
    return is_whole;
  }

  /// The number of the packed panel where the weights start, if they are a run of whole panels.
  [[nodiscard]] std::optional<int64_t> first_panel(int width) const {
    const TyStorage& storage = w.storage();
    const int64_t row = w.offset() / storage.columns % storage.rows;
    if ((columns > 1 && column_stride != storage.columns) || row % width != 0 ||
        row + columns > storage.rows) {
      return std::nullopt;
    }
    return (w.offset() / storage.columns / storage.rows * sdk::ceil_div(storage.rows, width)) +
           (row / width);
  }

  /// The address of a plain weight.
  [[nodiscard]] const std::byte* weight(int64_t batch, int64_t column, int64_t k) const {
    return w.at(batch_walk[batch][0] + (column * column_stride) + (k * depth_stride));
  }

  /// Where a row starts in x, and in the result.
  [[nodiscard]] sdk::Walk<2>::Offsets offsets_of(int64_t row) const {
    return row_walk[picked != nullptr ? picked[row] : row];
  }
  [[nodiscard]] Run input(int64_t row, int64_t k) const {
    return Run{x.at(offsets_of(row)[0]), x.dtype(), x.stride(-1)}.after(k);
  }
  [[nodiscard]] Run output(int64_t row) const {
    return {out.at(offsets_of(row)[1]), out.dtype(), out.stride(-1)};
  }

  void read_bias(int64_t column, int64_t count, float* values, Convert convert) const {
    if (bias) {
      convert(Run{bias.at(bias.offset()), bias.dtype(), bias.stride(0)}.after(column),
              run_of(values), count);
    }
  }

  View x, w, bias, out;
  const int64_t* picked;
  sdk::Walk<2> row_walk;
  sdk::Walk<1> batch_walk;
  int64_t depth, columns, column_stride, depth_stride;
  int64_t batches, rows;
};

}  // namespace tensoryard::cpu
