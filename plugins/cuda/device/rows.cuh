// Views of one shape as rows, and the spreading of those rows over threads.
#pragma once

#include <bit>
#include <tensoryard/sdk/walk.hpp>

#include "device/convert.cuh"
#include "device/launch.cuh"
#include "kernels/kernels.hpp"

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
    TY_UNROLLED for (std::size_t view = 0; view < N; ++view) {
      moved[view] = lines[view].moved(at[view]);
    }
    return moved;
  }

  sdk::Walk<N> starts;
  std::int64_t pitch;  ///< elements of `starts` in a row
  std::int64_t count, length;
  std::array<Line, N> lines;
};

/// What a kernel is built to know of its views, all of which hold Floats. Where it does much work
/// on each byte, the branches that this spares would bound its speed.
template <class Main, class Rest = Main>
struct Knowing {
  using Set = Aligned<Floats>;
  static constexpr bool is_narrow = sizeof(Main) == 2;

  /// The first `mains` views hold Main.
  template <std::size_t N>
  static bool holds(const std::array<sdk::View, N>& views, std::size_t mains) {
    bool all = true;
    for (std::size_t index = 0; index < N; ++index) {
      if (const sdk::View view = views[index]; view && !view.is_scalar()) {
        all &= view.dtype() == (index < mains ? sdk::dtype_of<Main> : sdk::dtype_of<Rest>) &&
               is_in_runs(view, chunk_length) &&
               reinterpret_cast<std::uintptr_t>(view.base()) % 16 == 0;
      }
    }
    return all;
  }

  /// Sets what is already so, to let the compiler see it.
  template <std::size_t N>
  TY_DEVICE static std::array<Line, N> tell(std::array<Line, N> lines, std::size_t mains) {
    TY_UNROLLED for (std::size_t index = 0; index < N; ++index) {
      lines[index].dtype = index < mains ? sdk::dtype_of<Main> : sdk::dtype_of<Rest>;
      lines[index].size = index < mains ? sizeof(Main) : sizeof(Rest);
    }
    return lines;
  }
};

struct KnowingNothing {
  using Set = Floats;
  static constexpr bool is_narrow = false;

  template <std::size_t N>
  TY_DEVICE static std::array<Line, N> tell(const std::array<Line, N>& lines,
                                            std::size_t /*mains*/) {
    return lines;
  }
};

using NarrowMixes = sdk::Types<Knowing<Bfloat16>, Knowing<Float16>>;
using SameMixes = sdk::Types<Knowing<Bfloat16>, Knowing<Float16>, Knowing<float>>;
using UsualMixes =
    sdk::Types<Knowing<Bfloat16>, Knowing<Float16>, Knowing<float>, Knowing<Bfloat16, float>>;

/// Gives pick<Known>() for the one of `Mixes` that holds, or else for KnowingNothing.
template <class Mixes, std::size_t N, class Pick>
auto best_known(const std::array<sdk::View, N>& views, std::size_t mains, Pick pick) {
  auto best = pick.template operator()<KnowingNothing>();
  Mixes::each([&]<class Known>() {
    best = Known::holds(views, mains) ? pick.template operator()<Known>() : best;
  });
  return best;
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
    each([](std::array<Line, N>& /*lines*/) {}, visit);
  }

  /// The same, after locate(lines) has moved them.
  template <class Locate, class Visit>
  TY_DEVICE void each(Locate locate, Visit visit) const {
    std::array<Line, N> lines = rows[row() < rows.count ? row() : 0];
    const std::int64_t tile = blockIdx.x % static_cast<unsigned>(tiles_);
    const std::int64_t first = tile * passes_ * lanes_ * chunk_length;
    const std::int64_t end = std::min(first + (passes_ * lanes_ * chunk_length), rows.length);
    ptx::await_turn();
    if (row() >= rows.count) {
      return;
    }
    locate(lines);

    TY_KEEP_LOOP for (std::int64_t column = first + (threadIdx.x * chunk_length); column < end;
                      column += lanes_ * chunk_length) {
      visit(lines, Piece::at(column, end));
    }
  }

  Rows<N> rows;

 private:
  int passes_, lanes_;
  std::int64_t tiles_;  // blocks along a row
};

}  // namespace tensoryard::cuda
