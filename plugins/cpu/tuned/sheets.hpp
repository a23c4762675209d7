// Row by row is a poor way through a view whose rows are short, or that lies transposed. Such work
// is cut into sheets: a few rows by a few columns, which are copied as one, and fit the first
// cache.
#pragma once

#include "tuned/strips.hpp"

namespace tensoryard::cpu {

/// Runs that start `apart` elements from each other.
struct Sheet : Run {
  int64_t apart;

  [[nodiscard]] Run row(int64_t index) const {
    return {data + (index * apart * info(dtype).block_bytes), dtype, step};
  }
  /// Whether rows of `columns` follow each other as one run of adjacent elements.
  [[nodiscard]] bool is_dense(int64_t columns) const { return step == 1 && apart == columns; }
};

inline Sheet sheet_at(View view, int64_t first, int64_t step, int64_t apart) {
  return {{view.at(first), view.dtype(), step}, apart};
}

/// The `cast` op on a sheet of at most `sheet_capacity` elements.
using ConvertSheet = void (*)(const Sheet& from, const Sheet& to, int64_t rows, int64_t columns);

inline constexpr int64_t sheet_capacity = 2048;
using SheetBuffer = std::array<std::byte, sheet_capacity * sizeof(double)>;

/// `sheet` if a loop can take it as `dtype`, row by row or else `as_one` run. If it cannot, the
/// sheet that stands in for it in `buffer`.
inline Sheet itself_or(SheetBuffer& buffer, const Sheet& sheet, Dtype dtype, int64_t columns,
                       bool as_one = false) {
  const bool serves = sheet.dtype == dtype && (as_one ? sheet.is_dense(columns) : sheet.step == 1);
  return serves ? sheet : Sheet{{buffer.data(), dtype}, columns};
}

/// A walk as sheets. Their columns run along its rows, and their rows along one outer axis.
template <std::size_t N>
class Sheets {
 public:
  using Offsets = typename sdk::Walk<N>::Offsets;

  /// Up to this length, a row costs more to start than to copy.
  static constexpr int64_t short_row = 128;

  /// Nothing if the walk's own rows serve as well.
  static std::optional<Sheets> of(const sdk::Walk<N>& walk) {
    if (walk.count() < 64) {
      return std::nullopt;
    }
    for (std::size_t view = 0; view < N; ++view) {
      for (int axis = 1; axis < walk.axes() && std::abs(walk.steps()[view]) > 1; ++axis) {
        if (std::abs(walk.strides(axis)[view]) == 1 && walk.extent(axis) >= 4) {
          return Sheets(walk, axis, 16);  // whole squares
        }
      }
    }
    return of_short_rows(walk, short_row);
  }

  /// Nothing unless the rows are at most `length` long.
  static std::optional<Sheets> of_short_rows(const sdk::Walk<N>& walk, int64_t length) {
    if (walk.axes() == 1 || walk.row_length() > length) {
      return std::nullopt;
    }
    int axis = 1;
    while (axis + 1 < walk.axes() &&
           walk.extent(axis) < std::min<int64_t>(16, walk.extent(axis + 1))) {
      ++axis;
    }
    return Sheets(walk, axis, 4);
  }

  [[nodiscard]] int64_t count() const { return across_ * down_ * layers_; }
  /// How many make a task of `elements`.
  [[nodiscard]] int64_t holding(int64_t elements) const {
    return sdk::ceil_div(elements, height_ * width_);
  }
  [[nodiscard]] bool have_short_rows() const { return walk_.row_length() <= short_row; }
  [[nodiscard]] const Offsets& steps() const { return walk_.steps(); }
  [[nodiscard]] const Offsets& apart() const { return walk_.strides(axis_); }

  /// The sheet of view number `index` that starts at `at`.
  [[nodiscard]] Sheet in(View view, std::size_t index, const Offsets& at) const {
    return sheet_at(view, at[index], steps()[index], apart()[index]);
  }

  /// Calls visit(offsets, rows, columns) for sheets `first` to `end`. Along each axis, they come
  /// in order.
  void each(int64_t first, int64_t end, auto visit) const {
    const int64_t length = walk_.row_length();
    const int64_t extent = walk_.extent(axis_);
    for (int64_t sheet = first; sheet < end; ++sheet) {
      const int64_t left = sheet % across_ * width_;
      const int64_t inner = sheet / across_ % between_;
      const int64_t top = sheet / across_ / between_ % down_ * height_;
      const int64_t outer = sheet / across_ / between_ / down_;
      visit(walk_[(((((outer * extent) + top) * between_) + inner) * length) + left],
            std::min(height_, extent - top), std::min(width_, length - left));
    }
  }

 private:
  /// Sides are multiples of `unit`, where the shape allows.
  Sheets(const sdk::Walk<N>& walk, int axis, int64_t unit) : walk_(walk), axis_(axis) {
    const int64_t length = walk.row_length();
    const int64_t extent = walk.extent(axis);
    const auto most = [&](int64_t other) { return sheet_capacity / other / unit * unit; };
    width_ = std::min(length, most(std::min<int64_t>(extent, 16)));
    height_ = std::min(extent, std::max(most(width_), 1L));
    for (int inner = 1; inner < axis; ++inner) {
      between_ *= walk.extent(inner);
    }
    across_ = sdk::ceil_div(length, width_);
    down_ = sdk::ceil_div(extent, height_);
    layers_ = walk.count() / length / extent;
  }

  const sdk::Walk<N>& walk_;
  int axis_;
  int64_t height_, width_;
  int64_t between_ = 1;  // rows of the walk from one row of a sheet to the next
  int64_t across_, down_, layers_;
};

}  // namespace tensoryard::cpu
