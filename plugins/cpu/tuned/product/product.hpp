// linear and matmul: one driver, which does the staging, blocking, threading and epilogue, over
// engines, which supply the innermost loops for one kind of weights on one instruction set.
//
// Weights lie in panels of a few output columns, one column to a vector lane, so a tile broadcasts
// activations and never sums across lanes. Packed weights are whole panels, one after another, so a
// thread reads one sequential stream. Plain weights are made into panels a piece at a time.
//
// Activations lie in tiles of a few rows. A tile holds, for each step of 32 along K, one record for
// each row, so a loop reaches them all from one pointer.
#pragma once

#include <span>

#include "tuned/sheets.hpp"

namespace tensoryard::cpu {

inline constexpr int step_length = 32;
inline constexpr int most_tile_rows = 12;

/// The weights that come next, fetched into the first cache a few lines at each step. The CPU's own
/// prefetcher falls behind a loop that does this much work for each line.
class Prefetch {
 public:
  Prefetch() = default;
  /// Spreads `bytes` evenly over `steps` steps.
  Prefetch(const std::byte* first, int64_t bytes, int64_t steps)
      : next_(first),
        lines_(sdk::ceil_div(bytes, 64 * steps)),
        stride_(lines_ == 0 ? 0 : sdk::ceil_div(bytes, lines_ * steps)) {}

  void step(int64_t steps = 1) {
    const std::byte* line = next_;
    skip(steps);
    for (const std::byte* const end = next_; line != end; line += stride_) {
      __builtin_prefetch(line);
    }
  }
  void skip(int64_t steps) { next_ += stride_ * lines_ * steps; }

 private:
  const std::byte* next_ = nullptr;
  int64_t lines_ = 0;
  int64_t stride_ = 0;  // at most a line
};

/// Part of a weight matrix: `columns` output columns, each `depth` long. Strides are in elements.
struct Slab {
  const std::byte* data;
  Dtype dtype;
  int64_t column_stride;
  int64_t depth_stride;
  int64_t columns;
  int64_t depth;
  Prefetch* prefetch;  ///< making a panel of bytes takes about four steps of it for each of its own
};

/// Where one row's records go, from its step `first` on.
struct RowRecords {
  std::byte* data;
  int64_t stride;
  int64_t first;  ///< those before it are already written

  [[nodiscard]] std::byte* at(int64_t step) const { return data + (step * stride); }
};

/// sums[row][column] = start[row * start_stride + column] + the product over `blocks` blocks.
struct TileWork {
  const std::byte* records;
  const std::byte* panel;
  int64_t blocks;
  int64_t padding;  ///< how many zeros end the last block. A tile may skip them
  const float* start;
  int64_t start_stride;
  float* sums;
  Prefetch prefetch;
};

struct Engine;

/// Makes the panel of `work` into one for a wider engine.
struct Widening {
  using Function = void (*)(const TileWork& work, std::byte* wide);

  const Engine* wider;  ///< null if there is no such widening
  Function alone;
  /// Also does `work` for `tile_rows` of the wider engine's records; null if that gains nothing.
  Function with_tile;
  int tile_rows;
  int least_rows;  ///< from how many rows on it pays
};

struct Engine {
  int panel_width;
  int block_length;  ///< along K; a multiple of `step_length`, to which K is padded with zeros
  int block_bytes;   ///< of a panel
  int piece_depth;   ///< how much of K to do at once: what keeps a panel in the cache, and sums
                     ///< short
  int record_bytes;
  int tile_rows;
  bool is_bytes;  ///< its panels hold quantized weights as bytes, and are never stored
  std::optional<Dtype> recorded_as;  ///< if its records are plain elements

  void (*stage)(const float* values, int64_t steps, const RowRecords& row);
  void (*pack)(const Slab& weights, std::byte* panel);
  /// Undoes `pack` for whole blocks of one column.
  void (*extract)(const std::byte* panel, int column, int64_t blocks, std::byte* plain);

  std::array<void (*)(const TileWork&), most_tile_rows> tiles;  ///< for 1, 2, ... rows
  /// `to_bf16` leaves its engine for the caller to name.
  Widening to_levels, to_spans, to_bf16;

  [[nodiscard]] int64_t panel_bytes(int64_t depth) const {
    return sdk::ceil_div(depth, block_length) * block_bytes;
  }
};

/// For a few rows on plain weights, where making panels would cost more than the product:
/// sums[row * dot_width + column] += a row of weights times a row of x, both `depth` long.
struct DotWork {
  const std::byte* weights;
  int64_t column_bytes;
  int64_t columns;
  int64_t depth;
  const float* x;
  int64_t x_stride;
  float* sums;
};
inline constexpr int dot_width = 16;
inline constexpr int most_dot_rows = 4;
/// For 1, 2, ... rows; null from where panels are faster.
using Dots = std::array<void (*)(const DotWork&), most_dot_rows>;

/// What one instruction set supplies for one call.
struct ProductTools {
  const Engine& engine;               ///< for the weights' dtype
  std::array<Widening, 2> widenings;  ///< the first that pays is taken
  const Dots* dots;                   ///< null if there are none for these weights
  Convert convert;
  ConvertSheet convert_sheet;
  /// Puts a whole panel's sums in rows of adjacent elements, from the column `left` on.
  void (*write)(const float* sums, std::span<std::byte* const> rows, int64_t left, Dtype dtype);

  /// All null if none pays.
  [[nodiscard]] Widening widening_for(int64_t rows) const {
    const auto* const found = std::ranges::find_if(widenings, [&](const Widening& widening) {
      return widening.wider != nullptr && rows >= widening.least_rows;
    });
    return found != widenings.end() ? *found : Widening{};
  }
};

enum class ProductOp : std::uint8_t { linear, matmul };

/// The only rows of a `linear` to do, by their row-major numbers. Only `run` reads the numbers.
struct Picks {
  int64_t count = 0;  ///< 0 for all rows
  const int64_t* numbers = nullptr;
};

/// Declines weights whose blocks or panels the view cuts through.
std::optional<int64_t> prepare_product(const Call& call, ProductOp op, const ProductTools& tools,
                                       Picks picks = {});
void run_product(const Call& call, ProductOp op, const ProductTools& tools, Picks picks = {});

// Packed storages.
int64_t packed_bytes(const Engine& engine, const TyStorage& plain);
void pack_storage(const Call& call, const Engine& engine);
void unpack_storage(const Call& call, const Engine& engine);
/// The blocks that hold `length` elements from `first`, which starts one, in one row.
void extract(const Engine& engine, View packed, int64_t first, int64_t length, std::byte* plain);

}  // namespace tensoryard::cpu
