#pragma once

#include "tuned/product/product.hpp"

namespace tensoryard::cpu {

/// How rows are split into tiles. It follows from the shapes alone, so results do too.
class RowTiles {
 public:
  /// The first tile has `leading` rows, unless that is 0. The others are as even as can be: 16 rows
  /// make two of 8.
  RowTiles(int64_t rows, int64_t tallest, int64_t leading)
      : leading_(leading),
        even_tiles_(sdk::ceil_div(rows - leading, tallest)),
        least_rows_((rows - leading) / std::max<int64_t>(even_tiles_, 1)),
        taller_tiles_(rows - leading - (least_rows_ * even_tiles_)) {}

  [[nodiscard]] bool has_leader() const { return leading_ != 0; }
  [[nodiscard]] int64_t count() const { return even_tiles_ + (has_leader() ? 1 : 0); }

  [[nodiscard]] int64_t top_of(int64_t tile) const {
    const int64_t even = tile - (has_leader() ? 1 : 0);
    return tile == 0 ? 0 : leading_ + (even * least_rows_) + std::min(even, taller_tiles_);
  }
  [[nodiscard]] int64_t height_of(int64_t tile) const { return top_of(tile + 1) - top_of(tile); }

 private:
  int64_t leading_, even_tiles_, least_rows_, taller_tiles_;
};

}  // namespace tensoryard::cpu
