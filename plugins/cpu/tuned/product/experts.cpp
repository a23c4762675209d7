// Rows are sorted by expert, so each expert in use is read once. A task is a whole `linear`, on one
// thread: a group of one expert's rows times a range of its columns. Its records stay in that
// core's cache, and the threads meet once for the whole call.
#include "tuned/product/experts.hpp"

#include <numeric>

#include "ids.hpp"
#include "tuned/product/problem.hpp"

namespace tensoryard::cpu {
namespace {

constexpr int64_t tallest_group = 256;
constexpr int64_t narrowest_range = 128;  // each range stages its group's rows again
constexpr int64_t tasks_per_worker = 16;  // groups differ in height

constexpr TyThreads this_thread{
    .size = sizeof(TyThreads),
    .count = 1,
    .parallel_for = [](const TyThreads* /*self*/, int64_t tasks, auto task, void* context) {
      for (int64_t index = 0; index < tasks; ++index) {
        task(context, index, 0);
      }
    }};

/// The call of `linear` that gives some columns of the result, with one expert, on this thread.
class Part {
 public:
  Part(const Call& whole, int64_t expert, int64_t left, int64_t columns, int64_t scratch_offset = 0)
      : w_(View(View(whole.operand(1).narrowed(0, expert, 1)).with_last(0)).without_last()),
        out_(whole.result().narrowed(-1, left, columns)),
        views_{&whole.operand(0).raw(), &w_, &out_},
        call_(whole.raw()) {
    w_ = View(w_).narrowed(0, left, columns);
    call_.operands = views_.data();
    call_.operand_count = 2;
    call_.results = &views_.back();
    call_.scratch_offset += scratch_offset;
    call_.threads = &this_thread;
  }
  Part(const Part&) = delete;
  Part& operator=(const Part&) = delete;
  ~Part() = default;

  [[nodiscard]] Call call() const { return Call(call_); }

 private:
  TyTensor w_, out_;
  std::array<const TyTensor*, 3> views_;
  TyCall call_;
};

struct Group {
  int64_t expert;
  Picks rows;
};

/// The scratch holds the rows' numbers in order of expert, where each expert's rows end among
/// those, the groups, and a space for each worker.
class Experts {
 public:
  Experts(const Call& call, const ProductTools& tools)
      : call_(call),
        tools_(tools),
        experts_(call.operand(1).extent(0)),
        columns_(call.result().extent(-1)),
        rows_(call.operand(2).count()),
        tables_bytes_(sdk::round_up(
            ((rows_ + experts_) * int64_t{sizeof(int64_t)}) +
                ((std::min(rows_, experts_) + (rows_ / tallest_group)) * int64_t{sizeof(Group)}),
            64)) {}

  [[nodiscard]] bool are_all_taken() const {
    const View w = call_.operand(1);
    const int64_t matrix = std::max<int64_t>(1, w.storage().rows * w.storage().columns);
    // Once an expert lies in its stored matrix as the first one does, so do those that follow.
    for (int64_t expert = 0;
         expert == 0 || (expert < experts_ && expert * w.stride(0) % matrix != 0); ++expert) {
      if (!prepare_product(Part(call_, expert, 0, columns_).call(), ProductOp::linear, tools_)) {
        return false;
      }
    }
    return true;
  }

  [[nodiscard]] int64_t scratch_bytes() const {
    return tables_bytes_ + (call_.workers() * worker_bytes());
  }

  void run() const {
    const std::span<const Group> groups = group_rows();
    const int64_t space = worker_bytes();
    const int64_t unit = sdk::round_up(narrowest_range, tools_.engine.panel_width);
    // The last range takes the columns left over. Alone they might go to another driver, and the
    // bits would depend on the number of threads.
    const int64_t units = std::max<int64_t>(1, columns_ / unit);
    const int64_t ranges = std::min(
        units, sdk::ceil_div((tasks_per_worker * (call_.workers() - 1)) + 1, std::ssize(groups)));
    const auto left_of = [&](int64_t range) {
      return range == ranges ? columns_ : range * units / ranges * unit;
    };
    const int64_t work = (1 + call_.operand(0).extent(-1)) * (columns_ / ranges) *
                         sdk::ceil_div(rows_, 4 * std::ssize(groups));
    call_.parallel_ranges(std::ssize(groups) * ranges, sdk::ceil_div(work_per_task, work),
                          [&](int64_t first, int64_t end, int worker) {
                            for (int64_t task = first; task < end; ++task) {
                              const Group& group = groups[task / ranges];
                              const int64_t left = left_of(task % ranges);
                              const Part part(call_, group.expert, left,
                                              left_of((task % ranges) + 1) - left,
                                              tables_bytes_ + (worker * space));
                              run_product(part.call(), ProductOp::linear, tools_, group.rows);
                            }
                          });
  }

 private:
  /// Enough for a group of any height. A taller one may need less, since height picks the engine.
  [[nodiscard]] int64_t worker_bytes() const {
    const Part widest(call_, 0, 0, columns_);
    int64_t bytes = 0;
    for (int64_t rows = 1; rows <= std::min(rows_, tallest_group); ++rows) {
      bytes = std::max(
          bytes, prepare_product(widest.call(), ProductOp::linear, tools_, {rows}).value_or(0));
    }
    return sdk::round_up(bytes, 4096);
  }

  /// A counting sort. An expert with many rows gets several groups, as even as can be.
  [[nodiscard]] std::span<const Group> group_rows() const {
    auto* const numbers = reinterpret_cast<int64_t*>(call_.scratch());
    const std::span ends(numbers + rows_, experts_);
    auto* const groups = reinterpret_cast<Group*>(numbers + rows_ + experts_);
    const View ids = call_.operand(2);
    std::ranges::fill(ends, 0);
    for_each_id(ids, [&](int64_t /*row*/, int64_t expert) { ++ends[expert]; });
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), int64_t{0});
    for_each_id(ids, [&](int64_t row, int64_t expert) { numbers[ends[expert]++] = row; });
    Group* next = groups;
    for (int64_t expert = 0, top = 0; expert < experts_; ++expert) {
      for (int64_t to_make = sdk::ceil_div(ends[expert] - top, tallest_group); to_make > 0;
           --to_make) {
        const int64_t height = (ends[expert] - top) / to_make;
        *next++ = {expert, {height, numbers + top}};
        top += height;
      }
    }
    return {groups, next};
  }

  const Call& call_;
  const ProductTools& tools_;
  int64_t experts_, columns_, rows_, tables_bytes_;
};

}  // namespace

std::optional<int64_t> prepare_experts(const Call& call, const ProductTools& tools) {
  const Experts experts(call, tools);
  return experts.are_all_taken() ? std::optional(experts.scratch_bytes()) : std::nullopt;
}

void run_experts(const Call& call, const ProductTools& tools) {
  check_ids(call.operand(2), call.operand(1).extent(0));
  Experts(call, tools).run();
}

}  // namespace tensoryard::cpu
