#pragma once

#include <tensoryard/plugin.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <span>
#include <tensoryard/error.hpp>
#include <vector>

namespace tensoryard {

/// One integer for each of up to 8 axes: extents, strides, or an order of axes.
class TY_API Shape {
 public:
  static constexpr int max_rank = TY_MAX_RANK;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> values) : Shape(std::span(values)) {}
  Shape(const std::vector<std::int64_t>& values) : Shape(std::span(values)) {}
  Shape(std::span<const std::int64_t> values) { assign(values); }

  void assign(std::span<const std::int64_t> values) {
    rank_ = 0;
    for (const std::int64_t value : values) {
      push_back(value);
    }
  }

  [[nodiscard]] int rank() const { return rank_; }
  std::int64_t& operator[](int axis) { return values_[axis]; }
  std::int64_t operator[](int axis) const { return values_[axis]; }
  [[nodiscard]] std::int64_t* begin() { return values_.data(); }
  [[nodiscard]] std::int64_t* end() { return begin() + rank_; }
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return begin() + rank_; }

  void push_back(std::int64_t value) {
    if (rank_ == max_rank) {
      refuse_another_axis();
    }
    values_[rank_++] = value;
  }
  void insert(int axis, std::int64_t value) {
    push_back(value);
    std::rotate(begin() + axis, end() - 1, end());
  }
  void erase(int axis) {
    std::rotate(begin() + axis, begin() + axis + 1, end());
    --rank_;
  }

  /// The predicate keeps a few comparisons from becoming a call to memcmp.
  friend bool operator==(const Shape& a, const Shape& b) {
    return std::ranges::equal(a, b, [](std::int64_t x, std::int64_t y) { return x == y; });
  }

 private:
  [[noreturn]] static void refuse_another_axis();

  std::array<std::int64_t, max_rank> values_{};
  int rank_ = 0;
};

/// As in "[2,3]".
TY_API std::string to_string(const Shape& shape);

}  // namespace tensoryard
