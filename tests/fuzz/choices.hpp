// A fuzzer's bytes, read as a series of decisions. Past their end, each is the first.
#pragma once

#include <cmath>

#include "target.hpp"

namespace tensoryard::fuzz {

class Choices {
 public:
  explicit Choices(std::string_view bytes) : bytes_(bytes) {}

  [[nodiscard]] bool has_more() const { return next_ < bytes_.size(); }

  /// `count` is at most 256.
  int below(std::size_t count) {
    return has_more() ? static_cast<int>(static_cast<std::uint8_t>(bytes_[next_++]) % count) : 0;
  }
  bool one_in(int times) { return below(times) == times - 1; }
  auto among(const auto& items) { return items[below(std::size(items))]; }

  /// Mostly small, and otherwise at the edge of a vector, a block or an integer type.
  std::int64_t integer() {
    constexpr std::array<std::int64_t, 24> edges{
        -1,        -2,        -3,        15,        16,        17,        31,        32,
        32,        33,        64,        65,        96,        255,       256,       512,
        INT32_MAX, INT32_MIN, 1LL << 32, 1LL << 40, 1LL << 58, 1LL << 62, INT64_MAX, INT64_MIN};
    return one_in(3) ? among(edges) : (1 + below(9)) % 9;
  }

  double real() {
    constexpr std::array edges{0.5,   -0.0,  1e-40,    1e-6,      65520.0,
                               -3e38, 1e300, HUGE_VAL, -HUGE_VAL, double{NAN}};
    return one_in(2) ? among(edges) : static_cast<double>(integer());
  }

  Shape shape(int rank) {
    Shape made;
    while (made.rank() < rank) {
      made.push_back(integer());
    }
    return made;
  }
  Shape shape() { return shape(below(one_in(8) ? Shape::max_rank + 1 : 4)); }

 private:
  std::string_view bytes_;
  std::size_t next_ = 0;
};

}  // namespace tensoryard::fuzz
