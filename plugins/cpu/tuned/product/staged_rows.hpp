#pragma once

#include "tuned/product/problem.hpp"
#include "tuned/product/row_tiles.hpp"

namespace tensoryard::cpu {

/// What all threads share, at the start of the scratch: the records of each tile of x, and where
/// each row of the result starts, since finding that takes divisions.
class StagedRows {
 public:
  StagedRows(const Call& call, const Problem& problem, const Engine& engine, const RowTiles& tiles,
             const ProductTools& tools)
      : call_(call),
        problem_(problem),
        engine_(engine),
        tiles_(tiles),
        tools_(tools),
        row_bytes_(sdk::ceil_div(problem.depth, step_length) * engine.record_bytes),
        records_bytes_(sdk::round_up(problem.all_rows() * row_bytes_, 64)) {}

  [[nodiscard]] int64_t bytes() const {
    return records_bytes_ + sdk::round_up(problem_.all_rows() * int64_t{sizeof(std::byte*)}, 64);
  }

  void stage() const {
    const int64_t tile_length = std::max<int64_t>(problem_.depth, 1) * engine_.tile_rows;
    call_.parallel_ranges(problem_.batches * tiles_.count(),
                          sdk::ceil_div(elements_per_task, tile_length),
                          [&](int64_t first, int64_t end, int /*worker*/) {
                            for (int64_t tile = first; tile < end; ++tile) {
                              stage_tile(tile / tiles_.count(), tile % tiles_.count());
                            }
                          });
  }

  /// A tile's records from `k` on.
  [[nodiscard]] std::byte* records(int64_t batch, int64_t tile, int64_t k) const {
    return call_.scratch() + (first_row(batch, tile) * row_bytes_) +
           (k / step_length * tiles_.height_of(tile) * engine_.record_bytes);
  }

  /// Puts a tile's sums in the result, from the column `left` on.
  void write(int64_t batch, int64_t tile, float* sums, int64_t left) const {
    const int64_t width = engine_.panel_width;
    const int64_t columns = std::min(width, problem_.columns - left);
    const std::span rows(targets() + first_row(batch, tile), tiles_.height_of(tile));
    if (columns == width && problem_.out.stride(-1) == 1) {
      tools_.write(sums, rows, left, problem_.out.dtype());
      return;
    }
    for (std::byte* const row : rows) {
      tools_.convert(run_of(sums),
                     Run{row, problem_.out.dtype(), problem_.out.stride(-1)}.after(left), columns);
      sums += width;
    }
  }

 private:
  [[nodiscard]] int64_t first_row(int64_t batch, int64_t tile) const {
    return (batch * problem_.rows) + tiles_.top_of(tile);
  }
  [[nodiscard]] std::byte** targets() const {
    return reinterpret_cast<std::byte**>(call_.scratch() + records_bytes_);
  }

  void stage_tile(int64_t batch, int64_t tile) const {
    const int64_t top = first_row(batch, tile);
    const int64_t rows = tiles_.height_of(tile);
    for (int64_t row = 0; row < rows; ++row) {
      targets()[top + row] = problem_.output(top + row).data;
    }
    if (problem_.depth == 0) {  // x then has no memory to point into
      return;
    }
    if (engine_.recorded_as == problem_.x.dtype() || engine_.recorded_as == f32) {
      copy_tile(top, rows, {records(batch, tile, 0), engine_.recorded_as.value_or(f32)});
      return;
    }
    alignas(64) std::array<float, Stage::capacity> buffer;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t k = 0; k < problem_.depth; k += Stage::capacity) {
        const int64_t count = std::min(Stage::capacity, problem_.depth - k);
        const Run source = problem_.input(top + row, k);
        const auto* values = reinterpret_cast<const float*>(source.data);
        if (source.step != 1 || count % step_length != 0 || source.dtype != f32) {
          tools_.convert(source, run_of(buffer.data()), count);
          std::fill_n(buffer.data() + count, sdk::round_up(count, step_length) - count, 0.0F);
          values = buffer.data();
        }
        engine_.stage(values, sdk::ceil_div(count, step_length),
                      {records(batch, tile, k) + (row * engine_.record_bytes),
                       rows * engine_.record_bytes, k / step_length});
      }
    }
  }

  /// For records that hold x's values exactly. Each step of the tile is a sheet, and so are the
  /// steps of each row.
  void copy_tile(int64_t top, int64_t rows, const Run& to) const {
    const int64_t rest = problem_.depth % step_length;
    const int64_t whole = problem_.depth - rest;
    if (rest != 0) {
      std::memset(to.after(whole * rows).data, 0, rows * engine_.record_bytes);
    }
    const int64_t apart = problem_.row_walk.steps()[0];
    const int64_t run_length = problem_.row_walk.row_length();
    const bool is_even = problem_.picked == nullptr && (top % run_length) + rows <= run_length;
    if (is_even && (apart == 1 || problem_.depth < rows * step_length)) {
      const Run first = problem_.input(top, 0);
      for (int64_t k = 0; k < problem_.depth; k += step_length) {
        tools_.convert_sheet({first.after(k), apart}, {to.after(k * rows), step_length}, rows,
                             std::min<int64_t>(step_length, problem_.depth - k));
      }
      return;
    }
    for (int64_t row = 0; row < rows; ++row) {
      const Run from = problem_.input(top + row, 0);
      const Run own = to.after(row * step_length);
      for (int64_t k = 0; k < whole; k += sheet_capacity) {
        tools_.convert_sheet({from.after(k), step_length * from.step},
                             {own.after(k * rows), step_length * rows},
                             std::min(sheet_capacity, whole - k) / step_length, step_length);
      }
      tools_.convert(from.after(whole), own.after(whole * rows), rest);
    }
  }

  const Call& call_;
  const Problem& problem_;
  const Engine& engine_;
  RowTiles tiles_;
  const ProductTools& tools_;
  int64_t row_bytes_, records_bytes_;
};

}  // namespace tensoryard::cpu
