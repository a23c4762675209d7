#include "tuned/product.hpp"

namespace tensoryard::cpu {
namespace {

/// Multiply-adds that are worth a task of their own.
constexpr int64_t work_per_task = 1 << 18;

/// Either op as: for each batch, `rows` rows of x times the columns of one weight matrix.
struct Problem {
  Problem(const Call& call, ProductOp op)
      : x(call.operand(0)),
        w(call.operand(1)),
        bias(call.operand(2)),
        out(call.result()),
        row_walk(sdk::walk(x.without_last(), out)),
        batch_walk(sdk::walk(w.without_last(2))),
        depth(x.extent(-1)),
        columns(out.extent(-1)),
        column_stride(w.stride(op == ProductOp::linear ? -2 : -1)),
        depth_stride(depth == 1 ? 1 : w.stride(op == ProductOp::linear ? -1 : -2)) {
    const bool shares_weights =
        batch_walk.steps()[0] == 0 && batch_walk.row_length() == batch_walk.count();
    batches = shares_weights ? 1 : batch_walk.count();
    rows = row_walk.count() / batches;
  }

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

  [[nodiscard]] Run input(int64_t row, int64_t k) const {
    return Run{x.at(row_walk[row][0]), x.dtype(), x.stride(-1)}.after(k);
  }
  [[nodiscard]] Run output(int64_t row) const {
    return {out.at(row_walk[row][1]), out.dtype(), out.stride(-1)};
  }

  void read_bias(int64_t column, int64_t count, float* values, Convert convert) const {
    if (bias) {
      convert(Run{bias.at(bias.offset()), bias.dtype(), bias.stride(0)}.after(column),
              run_of(values), count);
    }
  }

  View x, w, bias, out;
  sdk::Walk<2> row_walk;
  sdk::Walk<1> batch_walk;
  int64_t depth, columns, column_stride, depth_stride;
  int64_t batches, rows;
};

/// Each weight row in turn against a few rows of x, straight from where it lies.
class ByDots {
 public:
  static bool suits(const Problem& problem, const ProductTools& tools) {
    return tools.dots != nullptr && !problem.w.is_packed() && problem.depth_stride == 1 &&
           problem.depth > 0 && (problem.rows <= most_dot_rows || problem.columns <= 2);
  }

  ByDots(const Call& call, const Problem& problem, const ProductTools& tools)
      : call_(call),
        problem_(problem),
        tools_(tools),
        stride_(sdk::round_up(problem.depth, step_length)) {}

  [[nodiscard]] int64_t scratch_bytes() const {
    return problem_.row_walk.count() * stride_ * int64_t{sizeof(float)};
  }

  void run() const {
    auto* const staged = reinterpret_cast<float*>(call_.scratch());
    call_.parallel_ranges(problem_.row_walk.count(), sdk::ceil_div(elements_per_task, stride_),
                          [&](int64_t first, int64_t end, int /*worker*/) {
                            for (int64_t row = first; row < end; ++row) {
                              tools_.convert(problem_.input(row, 0),
                                             run_of(staged + (row * stride_)), problem_.depth);
                              std::fill(staged + (row * stride_) + problem_.depth,
                                        staged + ((row + 1) * stride_), 0.0F);
                            }
                          });
    const int64_t strips = sdk::ceil_div(problem_.columns, width);
    const int64_t bands = sdk::ceil_div(problem_.rows, most_dot_rows);
    const int64_t grain =
        sdk::ceil_div(work_per_task / 2, std::min(width, problem_.columns) * stride_);
    call_.parallel_ranges(
        problem_.batches * bands * strips, grain, [&](int64_t first, int64_t end, int /*worker*/) {
          for (int64_t index = first; index < end; ++index) {
            do_strip(staged, index / strips / bands, index / strips % bands * most_dot_rows,
                     index % strips * width);
          }
        });
  }

 private:
  static constexpr int64_t width = 16;
  static constexpr int64_t piece_depth = 16384;  // keeps each lane's sum short

  void do_strip(const float* staged, int64_t batch, int64_t top, int64_t left) const {
    const int64_t rows = std::min<int64_t>(most_dot_rows, problem_.rows - top);
    const int64_t columns = std::min(width, problem_.columns - left);
    const int64_t first_row = (batch * problem_.rows) + top;
    std::array<std::array<float, width>, most_dot_rows> sums{};
    problem_.read_bias(left, columns, sums[0].data(), tools_.convert);
    sums.fill(sums[0]);
    const int64_t row_bytes = byte_size(problem_.w.dtype(), problem_.column_stride);
    for (int64_t k = 0; k < problem_.depth; k += piece_depth) {
      const std::byte* const weights = problem_.weight(batch, left, k);
      for (int64_t column = 0; column < columns; ++column) {
        std::array<float, most_dot_rows> piece;
        (*tools_.dots)[rows - 1](weights + (column * row_bytes),
                                 std::min(piece_depth, problem_.depth - k),
                                 staged + (first_row * stride_) + k, stride_, piece.data());
        for (int64_t row = 0; row < rows; ++row) {
          sums[row][column] += piece[row];
        }
      }
    }
    for (int64_t row = 0; row < rows; ++row) {
      tools_.convert(run_of(sums[row].data()), problem_.output(first_row + row).after(left),
                     columns);
    }
  }

  const Call& call_;
  const Problem& problem_;
  const ProductTools& tools_;
  int64_t stride_;
};

/// Each panel against a band of tiles, whose records stay in the cache from one panel to the next.
class ByPanels {
 public:
  ByPanels(const Call& call, const Problem& problem, const ProductTools& tools)
      : call_(call),
        problem_(problem),
        source_(tools.engine),
        engine_(tools.wide != nullptr && problem.rows >= rows_worth_widening ? *tools.wide
                                                                             : tools.engine),
        convert_(tools.convert),

        row_bytes_(sdk::ceil_div(problem.depth, step_length) * engine_.record_bytes),
        tiles_(sdk::ceil_div(problem.rows, engine_.tile_rows)),
        panels_(sdk::ceil_div(problem.columns, engine_.panel_width)),
        first_panel_(problem.w.is_packed() ? problem.first_panel(engine_.panel_width).value_or(0)
                                           : 0),
        least_rows_(problem.rows / tiles_),
        taller_tiles_(problem.rows % tiles_) {
    // Each band reads or makes the panels again, so there are only as many as keep the threads
    // busy.
    bands_ = std::clamp(sdk::ceil_div(int64_t{4} * call.workers(), problem.batches * panels_),
                        sdk::ceil_div(tiles_, tallest_band / engine_.tile_rows), tiles_);
    records_bytes_ = sdk::round_up(problem.row_walk.count() * row_bytes_, 64) + gap;
    sums_bytes_ = sdk::ceil_div(tiles_, bands_) * engine_.tile_rows * engine_.panel_width *
                  int64_t{sizeof(float)};
    // With a gap, or one core's prefetcher would keep pulling in lines that the next one writes.
    worker_bytes_ = sdk::round_up(sums_bytes_ + engine_.panel_bytes(std::min<int64_t>(
                                                    problem.depth, engine_.piece_depth)),
                                  64) +
                    gap;
  }

  [[nodiscard]] int64_t scratch_bytes() const {
    return records_bytes_ + (call_.workers() * worker_bytes_);
  }

  void run() const {
    const int64_t depth = std::max<int64_t>(problem_.depth, 1);
    call_.parallel_ranges(problem_.batches * tiles_,
                          sdk::ceil_div(elements_per_task, depth * engine_.tile_rows),
                          [&](int64_t first, int64_t end, int /*worker*/) {
                            for (int64_t tile = first; tile < end; ++tile) {
                              stage(tile / tiles_, tile % tiles_);
                            }
                          });
    // Reading a weight costs about as much as using it four times.
    const int64_t work =
        depth * engine_.panel_width * std::max<int64_t>(problem_.rows / bands_, 4) / 4;
    call_.parallel_ranges(problem_.batches * bands_ * panels_, sdk::ceil_div(work_per_task, work),
                          [&](int64_t first, int64_t end, int worker) {
                            for (int64_t index = first; index < end; ++index) {
                              do_panel(index / panels_ / bands_, index / panels_ % bands_,
                                       index % panels_,
                                       call_.scratch() + records_bytes_ + (worker * worker_bytes_));
                            }
                          });
  }

 private:
  static constexpr int64_t rows_worth_widening = 21;
  static constexpr int64_t tallest_band = 516;
  static constexpr int64_t gap = 8192;
  static constexpr int widest_panel = 32;

  /// Tiles are as even as can be: 16 rows make two of 8.
  [[nodiscard]] int64_t top_of(int64_t tile) const {
    return (tile * least_rows_) + std::min(tile, taller_tiles_);
  }

  [[nodiscard]] std::byte* records(int64_t batch, int64_t top, int64_t rows, int64_t k) const {
    return call_.scratch() + (((batch * problem_.rows) + top) * row_bytes_) +
           (k / step_length * rows * engine_.record_bytes);
  }

  void stage(int64_t batch, int64_t tile) const {
    const int64_t top = top_of(tile);
    const int64_t rows = top_of(tile + 1) - top;
    alignas(64) std::array<float, Stage::capacity> buffer;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t k = 0; k < problem_.depth; k += Stage::capacity) {
        const int64_t count = std::min(Stage::capacity, problem_.depth - k);
        const Run source = problem_.input((batch * problem_.rows) + top + row, k);
        const auto* values = reinterpret_cast<const float*>(source.data);
        if (source.dtype != f32 || source.step != 1 || count % step_length != 0) {
          convert_(source, run_of(buffer.data()), count);
          std::fill_n(buffer.data() + count, sdk::round_up(count, step_length) - count, 0.0F);
          values = buffer.data();
        }
        engine_.stage(values, sdk::ceil_div(count, step_length),
                      records(batch, top, rows, k) + (row * engine_.record_bytes),
                      rows * engine_.record_bytes);
      }
    }
  }

  [[nodiscard]] const std::byte* packed_piece(int64_t panel, int64_t k) const {
    return problem_.w.base() + ((first_panel_ + panel) * source_.panel_bytes(problem_.depth)) +
           source_.panel_bytes(k);
  }

  /// The weights that follow a piece, spread over `steps` steps. Plain ones are the next panel's
  /// rows, of which each piece takes its share.
  [[nodiscard]] Prefetch ahead_of(int64_t batch, int64_t panel, int64_t k, int64_t depth,
                                  int64_t steps) const {
    const int64_t width = engine_.panel_width;
    if (problem_.w.is_packed()) {
      // A lone tile keeps pace with its own weights, and does best with a short lead.
      return {tiles_ == 1 ? packed_piece(panel, k) + 8192 : packed_piece(panel, k + depth),
              sdk::ceil_div(source_.panel_bytes(depth), 64 * steps)};
    }
    if (problem_.column_stride != problem_.depth) {
      return {};
    }
    return {problem_.weight(batch, (panel + 1) * width, k * width),
            sdk::ceil_div(byte_size(problem_.w.dtype(), depth * width), 64 * steps)};
  }

  /// The part of a panel that starts at `k`; made in `space` unless it is packed for this engine.
  const std::byte* piece(int64_t batch, int64_t panel, int64_t k, int64_t depth,
                         std::byte* space) const {
    if (problem_.w.is_packed() && &engine_ == &source_) {
      return packed_piece(panel, k);
    }
    if (problem_.w.is_packed()) {
      source_.widen(packed_piece(panel, k), depth / source_.block_length, space);
      return space;
    }
    const int64_t left = panel * engine_.panel_width;
    if (depth > 0) {
      engine_.pack({problem_.weight(batch, left, k), problem_.w.dtype(), problem_.column_stride,
                    problem_.depth_stride,
                    std::min<int64_t>(engine_.panel_width, problem_.columns - left), depth},
                   space);
    }
    return space;
  }

  void do_panel(int64_t batch, int64_t band, int64_t panel, std::byte* space) const {
    const int64_t width = engine_.panel_width;
    const int64_t columns = std::min(width, problem_.columns - (panel * width));
    const int64_t first_tile = band * tiles_ / bands_;
    const int64_t end_tile = (band + 1) * tiles_ / bands_;
    const int64_t band_top = top_of(first_tile);
    auto* const sums = reinterpret_cast<float*>(space);
    alignas(64) std::array<float, widest_panel> bias{};
    problem_.read_bias(panel * width, columns, bias.data(), convert_);
    for (int64_t k = 0; k == 0 || k < problem_.depth; k += engine_.piece_depth) {
      const int64_t depth = std::min<int64_t>(engine_.piece_depth, problem_.depth - k);
      const std::byte* const weights = piece(batch, panel, k, depth, space + sums_bytes_);
      const int64_t steps = sdk::ceil_div(depth, step_length);
      const int64_t blocks = sdk::ceil_div(depth, engine_.block_length);
      Prefetch prefetch =
          ahead_of(batch, panel, k, depth, std::max<int64_t>(1, steps * (end_tile - first_tile)));
      for (int64_t tile = first_tile, top = band_top; tile < end_tile; ++tile) {
        const int64_t rows = top_of(tile + 1) - top;
        float* const tile_sums = sums + ((top - band_top) * width);
        engine_.tiles[rows - 1]({records(batch, top, rows, k), weights, blocks,
                                 k == 0 ? bias.data() : tile_sums, k == 0 ? 0 : width, tile_sums,
                                 prefetch});
        prefetch.next += 64 * prefetch.lines * steps;
        for (int64_t row = 0; k + depth == problem_.depth && row < rows; ++row) {
          const Run target =
              problem_.output((batch * problem_.rows) + top + row).after(panel * width);
          convert_(run_of(tile_sums + (row * width)), target, columns);
          // Where the next panel's results will go.
          __builtin_prefetch(target.after(width).data, 1, 2);
          __builtin_prefetch(target.after((2 * width) - 1).data, 1, 2);
        }
        top += rows;
      }
    }
  }

  const Call& call_;
  const Problem& problem_;
  const Engine& source_;  // whose panels packed weights are
  const Engine& engine_;
  Convert convert_;
  int64_t row_bytes_, tiles_, panels_, first_panel_, least_rows_, taller_tiles_;
  int64_t bands_, records_bytes_, sums_bytes_, worker_bytes_;
};

}  // namespace

std::optional<int64_t> prepare_product(const Call& call, ProductOp op, const ProductTools& tools) {
  const Problem problem(call, op);
  if (problem.w.is_packed() ? !problem.first_panel(tools.engine.panel_width)
                            : is_quantized(problem.w.dtype()) && !problem.has_whole_blocks()) {
    return std::nullopt;
  }
  return ByDots::suits(problem, tools) ? ByDots(call, problem, tools).scratch_bytes()
                                       : ByPanels(call, problem, tools).scratch_bytes();
}

void run_product(const Call& call, ProductOp op, const ProductTools& tools) {
  const Problem problem(call, op);
  if (ByDots::suits(problem, tools)) {
    ByDots(call, problem, tools).run();
  } else {
    ByPanels(call, problem, tools).run();
  }
}

}  // namespace tensoryard::cpu
