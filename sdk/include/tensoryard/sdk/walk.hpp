// Visiting several views of one shape in step.
#pragma once

#include <array>
#include <tensoryard/sdk/view.hpp>

namespace tensoryard::sdk {

/// The elements of N views in row-major order, as rows that are as long as all the views allow:
/// axes that follow each other in every view are merged. It is plain data, fit to pass to a GPU.
template <std::size_t N>
class Walk {
 public:
  using Offsets = std::array<std::int64_t, N>;

  /// The first view gives the shape. An absent view stays at offset 0.
  explicit Walk(const std::array<View, N>& views) {
    for (std::size_t view = 0; view < N; ++view) {
      origin_[view] = views[view] ? views[view].offset() : 0;
    }
    extents_[0] = 1;
    strides_[0] = {};
    for (int axis = views[0].rank() - 1; axis >= 0; --axis) {
      Offsets strides;
      for (std::size_t view = 0; view < N; ++view) {
        strides[view] = views[view] ? views[view].stride(axis) : 0;
      }
      add_outer_axis(views[0].extent(axis), strides);
    }
  }

  [[nodiscard]] TY_PORTABLE std::int64_t count() const { return count_; }
  [[nodiscard]] TY_PORTABLE std::int64_t row_length() const { return extents_[0]; }
  /// The strides along a row.
  [[nodiscard]] TY_PORTABLE const Offsets& steps() const { return strides_[0]; }

  /// The merged axes, from the innermost, 0, outwards.
  [[nodiscard]] int axes() const { return last_ + 1; }
  [[nodiscard]] std::int64_t extent(int axis) const { return extents_[axis]; }
  [[nodiscard]] const Offsets& strides(int axis) const { return strides_[axis]; }

  /// Where element number `index` lies in each view's storage.
  [[nodiscard]] TY_PORTABLE Offsets operator[](std::int64_t index) const {
    Offsets offsets = origin_;
    for (int axis = 0; axis <= last_; ++axis) {
      const std::int64_t outer = axis == last_ ? 0 : index / extents_[axis];
      const std::int64_t position = index - (outer * extents_[axis]);
      for (std::size_t view = 0; view < N; ++view) {
        offsets[view] += position * strides_[axis][view];
      }
      index = outer;
    }
    return offsets;
  }

  /// Calls visit(offsets, length) for each piece of a row among elements `first` to `end`.
  template <class Visit>
  TY_PORTABLE void runs(std::int64_t first, std::int64_t end, Visit visit) const {
    std::int64_t column = first == 0 ? 0 : first % row_length();
    while (first < end) {
      const std::int64_t length = std::min(end - first, row_length() - column);
      visit((*this)[first], length);
      first += length;
      column = 0;
    }
  }

 private:
  void add_outer_axis(std::int64_t extent, const Offsets& strides) {
    if (extent == 1) {
      return;
    }
    bool continues = true;
    for (std::size_t view = 0; view < N; ++view) {
      continues &= strides[view] == strides_[last_][view] * extents_[last_];
    }
    if (continues && count_ != 1) {
      extents_[last_] *= extent;
    } else {
      last_ += count_ == 1 ? 0 : 1;
      extents_[last_] = extent;
      strides_[last_] = strides;
    }
    count_ *= extent;
  }

  Offsets origin_;
  std::int64_t count_ = 1;
  int last_ = 0;                                   // axes run from the innermost, 0, to this
  std::array<std::int64_t, TY_MAX_RANK> extents_;  // set up to `last_`
  std::array<Offsets, TY_MAX_RANK> strides_;
};

template <class... Views>
Walk<sizeof...(Views)> walk(const Views&... views) {
  return Walk<sizeof...(Views)>({View(views)...});
}

}  // namespace tensoryard::sdk
