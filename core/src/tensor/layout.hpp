// Questions about where a view's elements lie.
#pragma once

#include <tensoryard/tensor.hpp>

namespace tensoryard::internal {

/// The number of elements. Refuses negative extents, and sizes near what 64 bits can count.
std::int64_t checked_count(const Shape& shape);

Shape row_major_strides(const Shape& shape);

/// `axis` counted from the front. Errors start with `context`.
int checked_axis(std::string_view context, std::int64_t axis, int rank);

/// The shape to which both broadcast, if there is one.
std::optional<Shape> broadcast(const Shape& a, const Shape& b);

/// Those of TY_UNIT_STRIDE, TY_CONTIGUOUS, TY_WHOLE_ROWS and TY_WHOLE_STORAGE that the view meets.
std::uint32_t layout_of(const TyTensor& view);

/// The storage's elements from the lowest that a view holds to just past the highest.
struct Reach {
  std::int64_t first;
  std::int64_t end;
};

/// For a view with elements. Refuses one whose offsets overflow.
Reach reach_of(const Shape& shape, const Shape& strides, std::int64_t offset);
Reach reach_of(const Tensor& tensor);

/// Without the repeats of its broadcast axes, which get extent 1.
Tensor compact(const Tensor& tensor);

enum class Overlap : std::uint8_t { none, same_view, other };

/// Errs towards `other`: it compares reaches, not elements.
Overlap overlap(const Tensor& a, const Tensor& b);

/// Whether two of the view's elements may lie in one place.
bool overlaps_itself(const Tensor& tensor);

/// The whole rows, or failing that whole blocks, that hold a quantized view.
class Cover {
 public:
  explicit Cover(const Tensor& view);

  [[nodiscard]] const Tensor& blocks() const { return blocks_; }
  /// The original view, but of a fresh contiguous copy of `blocks()` in any dtype.
  [[nodiscard]] Tensor view_in(const Tensor& copy) const {
    return copy.as_strided(shape_, strides_, offset_);
  }

 private:
  bool cover_rows(const Tensor& view);

  Tensor blocks_;
  Shape shape_;
  Shape strides_;
  std::int64_t offset_ = 0;
};

}  // namespace tensoryard::internal
