// Making some work fail at a chosen point, and judging how it ends.
#pragma once

#include "heap.hpp"
#include "plugins/late/counts.hpp"
#include "support/support.hpp"

namespace tensoryard::test {

enum class Fault : std::uint8_t {
  heap_once,
  heap_full,     ///< until the error has reached the app
  device_full,   ///< the same
  backend_once,  ///< any of its functions lacks memory
  device_lost,
};

class Saboteur {
 public:
  explicit Saboteur(Fault fault) : fault_(fault) {
    sabotage_.status = loses_device() ? TY_DEVICE_LOST : TY_NO_MEMORY;
    sabotage_.only_allocations = fault == Fault::device_full;
  }

  [[nodiscard]] bool is_of_heap() const { return fault_ <= Fault::heap_full; }
  [[nodiscard]] bool loses_device() const { return fault_ == Fault::device_lost; }

  /// Its device is too small for a shared buffer, so the pool asks for each tensor's by itself. As
  /// `cuda` it takes part in DLPack.
  [[nodiscard]] Runtime runtime() const {
    return late_runtime(
        "threads = 1\nlog = 'off'\ndisable = ['cuda', 'vulkan']\n"
        "[backend.late]\nkind = 'cuda'\nmemory = 1000000\nsabotage = " +
        sabotage_.address());
  }

  /// Runs `work` with the fault at its `point`th chance. It must give `wanted`, or the fault's
  /// Error. False if it has no such point, or the test has failed.
  bool strikes(std::int64_t point, const std::function<Floats()>& work, const Floats& wanted) {
    if (is_of_heap()) {
      heap::fail_after(point, fault_ == Fault::heap_full);
    } else {
      sabotage_.calls_left = point;
    }
    Floats got;
    std::exception_ptr thrown;
    try {
      got = work();
    } catch (...) {
      thrown = std::current_exception();
    }
    const bool has_struck = heap::recover() || sabotage_.calls_left.exchange(INT64_MAX) < 0;
    if (thrown) {
      ++errors_;
      EXPECT_TRUE(fails([&] { std::rethrow_exception(thrown); },
                        loses_device() ? ErrorCode::device_lost : ErrorCode::out_of_memory, {}))
          << "at point " << point;
    } else {
      EXPECT_EQ(got, wanted) << "at point " << point;
    }
    return has_struck && !testing::Test::HasFailure();
  }

  /// Calls attempt(point) for each point, and then finish(). Nothing at all may be left after that.
  void sweep(
      const std::function<bool(std::int64_t)>& attempt,
      const std::function<void()>& finish = [] {}) const {
    attempt(INT32_MAX);  // makes what the process keeps for good
    finish();
    const std::int64_t blocks = heap::blocks();
    std::int64_t points = 0;
    while (attempt(points)) {
      ++points;
    }
    finish();
    EXPECT_EQ(heap::blocks() - blocks, 0);
    EXPECT_EQ(sabotage_.objects, 0);
    EXPECT_GT(errors_, 0);
    std::cout << points << " points, of which " << errors_ << " gave an error\n";
  }

 private:
  Fault fault_;
  late::Sabotage sabotage_;
  int errors_ = 0;
};

inline std::ostream& operator<<(std::ostream& out, Fault fault) {
  constexpr std::array names{"heap_once", "heap_full", "device_full", "backend_once",
                             "device_lost"};
  return out << names.at(static_cast<std::size_t>(fault));
}

inline auto every_fault() {
  return testing::Values(Fault::heap_once, Fault::heap_full, Fault::device_full,
                         Fault::backend_once, Fault::device_lost);
}

}  // namespace tensoryard::test
