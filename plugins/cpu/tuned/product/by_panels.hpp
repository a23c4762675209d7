#pragma once

#include "tuned/product/staged_rows.hpp"

namespace tensoryard::cpu {

/// Each panel against a band of tiles, whose records stay in the cache from one panel to the next.
class ByPanels {
 public:
  ByPanels(const Call& call, const Problem& problem, const ProductTools& tools)
      : call_(call),
        problem_(problem),
        source_(tools.engine),
        widening_(tools.widening_for(problem.rows)),
        engine_(widening_.wider != nullptr ? *widening_.wider : tools.engine),
        convert_(tools.convert),
        source_depth_(depth_for(source_, &engine_ != &source_)),
        piece_depth_(depth_for(engine_, false)),
        split_(problem.rows, engine_.tile_rows, widening_.tile_rows),
        rows_(call, problem, engine_, split_, tools),
        tiles_(split_.count()),
        panels_(sdk::ceil_div(problem.columns, engine_.panel_width)),
        first_panel_(problem.w.is_packed() ? problem.first_panel(engine_.panel_width).value_or(0)
                                           : 0) {
    // Each band reads or makes the panels again, so there are only as many as keep the threads
    // busy.
    bands_ = std::clamp(sdk::ceil_div(int64_t{4} * call.workers(), problem.batches * panels_),
                        sdk::ceil_div(tiles_, tallest_band / engine_.tile_rows), tiles_);
    shared_bytes_ = rows_.bytes() + gap;
    sums_bytes_ = sdk::ceil_div(tiles_, bands_) * engine_.tile_rows * engine_.panel_width *
                  int64_t{sizeof(float)};
    // With a gap, or one core's prefetcher would keep pulling in lines that the next one writes.
    worker_bytes_ = sums_bytes_ + piece_bytes(engine_, piece_depth_) +
                    piece_bytes(source_, source_depth_) + gap;
  }

  [[nodiscard]] int64_t scratch_bytes() const {
    return shared_bytes_ + (call_.workers() * worker_bytes_);
  }

  void run() const {
    const int64_t depth = std::max<int64_t>(problem_.depth, 1);
    rows_.stage();
    // Reading a weight costs about as much as using it four times.
    const int64_t work =
        depth * engine_.panel_width * std::max<int64_t>(problem_.rows / bands_, 4) / 4;
    call_.parallel_ranges(problem_.batches * bands_ * panels_, sdk::ceil_div(work_per_task, work),
                          [&](int64_t first, int64_t end, int worker) {
                            for (int64_t index = first; index < end; ++index) {
                              do_panel(index / panels_ / bands_, index / panels_ % bands_,
                                       index % panels_,
                                       call_.scratch() + shared_bytes_ + (worker * worker_bytes_));
                            }
                          });
  }

 private:
  static constexpr int64_t tallest_band = 516;
  static constexpr int64_t gap = 8192;
  static constexpr int widest_panel = 32;

  [[nodiscard]] int64_t piece_bytes(const Engine& engine, int64_t depth) const {
    return sdk::round_up(engine.panel_bytes(std::min<int64_t>(problem_.depth, depth)), 64);
  }

  [[nodiscard]] const std::byte* packed_piece(int64_t panel, int64_t k) const {
    return problem_.w.base() + ((first_panel_ + panel) * source_.panel_bytes(problem_.depth)) +
           source_.panel_bytes(k);
  }

  /// The weights that follow, spread over a panel's work on `tiles` tiles. Packed ones are a piece
  /// ahead, and plain ones are the next panel's rows.
  [[nodiscard]] Prefetch ahead_of(int64_t batch, int64_t panel, int64_t tiles) const {
    const int64_t depth = problem_.depth;
    const int64_t steps = std::max<int64_t>(
        1, sdk::ceil_div(depth, step_length) * ((source_.is_bytes ? 4 : 0) + tiles));
    if (problem_.w.is_packed()) {
      // A lone tile keeps pace with its own weights, and does best with a short lead.
      return {tiles_ == 1 ? packed_piece(panel, 0) + 8192
                          : packed_piece(panel, std::min(piece_depth_, depth)),
              source_.panel_bytes(depth), steps};
    }
    if (problem_.column_stride != depth) {
      return {};
    }
    return {problem_.weight(batch, (panel + 1) * engine_.panel_width, 0),
            byte_size(problem_.w.dtype(), depth * engine_.panel_width), steps};
  }

  /// Panels of bytes are made a little at a time, and so stay in the first cache, unless many rows
  /// will use them.
  [[nodiscard]] int64_t depth_for(const Engine& engine, bool is_widened) const {
    return engine.is_bytes && (is_widened || problem_.rows < 48) ? 512 : engine.piece_depth;
  }

  /// The source's panel from `k` on; made in `space` unless it is packed.
  const std::byte* source_piece(int64_t batch, int64_t panel, int64_t k, int64_t depth,
                                std::byte* space, Prefetch& prefetch) const {
    if (problem_.w.is_packed()) {
      return packed_piece(panel, k);
    }
    const int64_t left = panel * source_.panel_width;
    if (depth > 0) {
      source_.pack(
          {problem_.weight(batch, left, k), problem_.w.dtype(), problem_.column_stride,
           problem_.depth_stride, std::min<int64_t>(source_.panel_width, problem_.columns - left),
           depth, &prefetch},
          space);
    }
    return space;
  }

  /// Makes a piece in `space` for the engine that multiplies. With `has_tile`, does `work` too.
  void widen(int64_t batch, int64_t panel, int64_t k, int64_t depth, std::byte* space,
             TileWork work, bool has_tile, Prefetch& prefetch) const {
    for (int64_t done = 0; done < depth; done += source_depth_) {
      const int64_t part = std::min<int64_t>(source_depth_, depth - done);
      work.panel = source_piece(batch, panel, k + done, part,
                                space + piece_bytes(engine_, piece_depth_), prefetch);
      work.blocks = sdk::ceil_div(part, source_.block_length);
      work.prefetch = prefetch;
      (has_tile ? widening_.with_tile : widening_.alone)(work, space + engine_.panel_bytes(done));
      prefetch.skip(has_tile ? part / step_length : 0);
      work.records += part / step_length * widening_.tile_rows * engine_.record_bytes;
      work.start = work.sums;
      work.start_stride = engine_.panel_width;
    }
  }

  void do_panel(int64_t batch, int64_t band, int64_t panel, std::byte* space) const {
    const int64_t width = engine_.panel_width;
    const int64_t columns = std::min(width, problem_.columns - (panel * width));
    const int64_t first_tile = band * tiles_ / bands_;
    const int64_t end_tile = (band + 1) * tiles_ / bands_;
    auto* const sums = reinterpret_cast<float*>(space);
    space += sums_bytes_;
    alignas(64) std::array<float, widest_panel> bias{};
    problem_.read_bias(panel * width, columns, bias.data(), convert_);
    TileWork work{.prefetch = ahead_of(batch, panel, end_tile - first_tile)};
    for (int64_t k = 0; k == 0 || k < problem_.depth; k += piece_depth_) {
      const int64_t depth = std::min<int64_t>(piece_depth_, problem_.depth - k);
      const int64_t steps = sdk::ceil_div(depth, step_length);
      work.panel = widening_.alone != nullptr
                       ? space
                       : source_piece(batch, panel, k, depth, space, work.prefetch);
      work.blocks = sdk::ceil_div(depth, engine_.block_length);
      work.padding = (work.blocks * engine_.block_length) - depth;
      work.start_stride = k == 0 ? 0 : width;
      work.sums = sums;
      for (int64_t tile = first_tile; tile < end_tile; ++tile) {
        const int64_t rows = split_.height_of(tile);
        work.records = rows_.records(batch, tile, k);
        work.start = k == 0 ? bias.data() : work.sums;
        const bool is_leader = tile == 0 && split_.has_leader() && depth > 0;
        if (tile == first_tile && widening_.alone != nullptr) {
          widen(batch, panel, k, depth, space, work, is_leader, work.prefetch);
        }
        if (!is_leader) {
          engine_.tiles[rows - 1](work);
          work.prefetch.skip(steps);
        }
        if (k + depth == problem_.depth) {
          rows_.write(batch, tile, work.sums, panel * width);
        }
        work.sums += rows * width;
      }
    }
  }

  const Call& call_;
  const Problem& problem_;
  const Engine& source_;  // whose panels the weights are, or are first made into
  Widening widening_;     // all null if the source is the engine
  const Engine& engine_;
  Convert convert_;
  int64_t source_depth_, piece_depth_;
  RowTiles split_;
  StagedRows rows_;
  int64_t tiles_, panels_, first_panel_;
  int64_t bands_, shared_bytes_, sums_bytes_, worker_bytes_;
};

}  // namespace tensoryard::cpu
