// Views of one shape as rows, and the spreading of those rows over threads.
#pragma once

#include <bit>
#include <tensoryard/sdk/walk.hpp>

#include "device/convert.cuh"
#include "device/launch.cuh"

namespace tensoryard::cuda {

template <std::size_t N>
struct Rows {
  using Views = std::array<sdk::View, N>;

  /// As long as the views allow. The first view gives the shape.
  static Rows merged(const Views& views) {
    const sdk::Walk<N> walk(views);
    Rows rows{walk, walk.row_length(), walk.count() / walk.row_length(), walk.row_length()};
    for (std::size_t view = 0; view < N; ++view) {
      rows.lines[view] = Line::of(views[view], walk.steps()[view]);
    }
    return rows;
  }

  /// Along the last axis. A view that lacks that axis has one element for each row.
  static Rows along_last(const Views& views) {
    const int rank = views[0].rank();
    const TyTensor outer = views[0].without_last();
    Views starts = views;
    starts[0] = outer;
    const sdk::Walk<N> walk(starts);
    Rows rows{walk, 1, walk.count(), rank > 0 ? views[0].extent(-1) : 1};
    for (std::size_t view = 0; view < N; ++view) {
      const bool has_axis = views[view] && rank > 0 && views[view].rank() == rank;
      rows.lines[view] = Line::of(views[view], has_axis ? views[view].stride(-1) : 0);
    }
    return rows;
  }

  /// Where a row starts in each storage.
  [[nodiscard]] TY_DEVICE auto offsets(std::int64_t row) const { return starts[row * pitch]; }

  TY_DEVICE std::array<Line, N> operator[](std::int64_t row) const {
    const auto at = offsets(row);
    std::array<Line, N> moved;
    TY_UNROLL for (std::size_t view = 0; view < N; ++view) {
      moved[view] = lines[view].moved(at[view]);
    }
    return moved;
  }

  sdk::Walk<N> starts;
  std::int64_t pitch;  ///< elements of `starts` in a row
  std::int64_t count, length;
  std::array<Line, N> lines;
};

/// Whether each row is made of whole runs of `length` dense elements, which start on its multiples.
inline bool is_in_runs(sdk::View view, std::int64_t length) {
  bool holds = view.rank() > 0 && view.stride(-1) == 1 && view.extent(-1) % length == 0 &&
               view.offset() % length == 0;
  for (int axis = 0; axis < view.rank() - 1; ++axis) {
    holds &= view.extent(axis) == 1 || view.stride(axis) % length == 0;
  }
  return holds;
}

/// Calls pick(Set{}) with the set that promises most of these views of Floats. Where a
/// kernel does much work on each byte, the branches that this spares would bound its speed.
template <std::size_t N, class Pick>
auto with_tightest_set(const std::array<sdk::View, N>& views, Pick pick) {
  const auto all = [&](auto holds) {
    return std::ranges::all_of(views, [&](sdk::View view) { return !view || holds(view); });
  };
  const auto is_aligned = [](sdk::View view) {
    return is_in_runs(view, chunk_length) &&
           reinterpret_cast<std::uintptr_t>(view.base()) % 16 == 0;
  };
  if (!all(is_aligned)) {
    return pick(Floats{});
  }
  return all([](sdk::View view) { return view.dtype() == bf16; }) ? pick(Aligned<Among<Bfloat16>>{})
                                                                  : pick(Aligned<Floats>{});
}

inline constexpr int sweep_threads = 256;

/// Gives each thread a few chunks of one row, so that it finds that row once. Threads along x take
/// neighbouring chunks, and a block takes as many rows as it has room for.
template <std::size_t N>
class Sweep {
 public:
  Sweep(const sdk::Call& call, const Rows<N>& rows) : rows(rows) {
    constexpr int most_passes = 4;
    constexpr std::int64_t resident_threads = 2048;
    const std::int64_t chunks = sdk::ceil_div(rows.length, chunk_length);
    // A small call is all latency: it takes as many threads as it can use.
    const std::int64_t waves =
        rows.count * chunks / (resident_threads * device_of(call).properties.processors);
    passes_ = waves < 2 * most_passes ? 1 : most_passes;
    const std::int64_t wanted = std::max(sdk::ceil_div(chunks, passes_), std::min(chunks, 32L));
    lanes_ = static_cast<int>(
        std::bit_ceil<std::uint64_t>(std::min<std::int64_t>(wanted, sweep_threads)));
    tiles_ = sdk::ceil_div(chunks, lanes_ * passes_);
  }

  [[nodiscard]] Grid grid() const {
    const int height = sweep_threads / lanes_;
    return {sdk::ceil_div(rows.count, height) * tiles_, lanes_, height};
  }

  /// This thread's, which may be past the last.
  [[nodiscard]] TY_DEVICE std::int64_t row() const {
    return (std::int64_t{blockIdx.x / static_cast<unsigned>(tiles_)} * blockDim.y) + threadIdx.y;
  }

  /// Calls visit(lines, piece) for each of this thread's pieces.
  template <class Visit>
  TY_DEVICE void each(Visit visit) const {
    if (row() >= rows.count) {
      return;
    }
    const std::array<Line, N> lines = rows[row()];
    const std::int64_t tile = blockIdx.x % static_cast<unsigned>(tiles_);
    std::int64_t column = ((tile * passes_ * lanes_) + threadIdx.x) * chunk_length;
    TY_KEEP_LOOP for (int pass = 0; pass < passes_ && column < rows.length; ++pass) {
      visit(lines, Piece::at(column, rows.length));
      column += std::int64_t{lanes_} * chunk_length;
    }
  }

  Rows<N> rows;

 private:
  int passes_, lanes_;
  std::int64_t tiles_;  // blocks along a row
};

}  // namespace tensoryard::cuda
