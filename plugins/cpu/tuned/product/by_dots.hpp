#pragma once

#include "tuned/product/problem.hpp"

namespace tensoryard::cpu {

/// Each weight row in turn against a few rows of x, straight from where it lies.
class ByDots {
 public:
  static bool suits(const Problem& problem, const ProductTools& tools) {
    return tools.dots != nullptr && !problem.w.is_packed() && problem.depth_stride == 1 &&
           problem.depth > 0 && (problem.rows <= most_dot_rows || problem.columns <= 2) &&
           (*tools.dots)[std::min<int64_t>(problem.rows, most_dot_rows) - 1] != nullptr;
  }

  ByDots(const Call& call, const Problem& problem, const ProductTools& tools)
      : call_(call),
        problem_(problem),
        tools_(tools),
        stride_(sdk::round_up(problem.depth, step_length)) {}

  [[nodiscard]] int64_t scratch_bytes() const {
    return problem_.all_rows() * stride_ * int64_t{sizeof(float)};
  }

  void run() const {
    auto* const staged = reinterpret_cast<float*>(call_.scratch());
    call_.parallel_ranges(problem_.all_rows(), sdk::ceil_div(elements_per_task, stride_),
                          [&](int64_t first, int64_t end, int /*worker*/) {
                            for (int64_t row = first; row < end; ++row) {
                              tools_.convert(problem_.input(row, 0),
                                             run_of(staged + (row * stride_)), problem_.depth);
                              std::fill(staged + (row * stride_) + problem_.depth,
                                        staged + ((row + 1) * stride_), 0.0F);
                            }
                          });
    const int64_t strips = sdk::ceil_div(problem_.columns, width);
    const int64_t bands = sdk::ceil_div(problem_.rows, most_dot_rows);
    const int64_t grain =
        sdk::ceil_div(work_per_task / 2, std::min(width, problem_.columns) * stride_);
    call_.parallel_ranges(
        problem_.batches * bands * strips, grain, [&](int64_t first, int64_t end, int /*worker*/) {
          for (int64_t index = first; index < end; ++index) {
            do_strip(staged, index / strips / bands, index / strips % bands * most_dot_rows,
                     index % strips * width);
          }
        });
  }

 private:
  static constexpr int64_t width = dot_width;
  static constexpr int64_t piece_depth = 16384;  // keeps each lane's sum short

  void do_strip(const float* staged, int64_t batch, int64_t top, int64_t left) const {
    const int64_t rows = std::min<int64_t>(most_dot_rows, problem_.rows - top);
    const int64_t columns = std::min(width, problem_.columns - left);
    const int64_t first_row = (batch * problem_.rows) + top;
    std::array<float, most_dot_rows * width> sums{};
    problem_.read_bias(left, columns, sums.data(), tools_.convert);
    for (int64_t row = 1; row < rows; ++row) {
      std::copy_n(sums.data(), width, &sums[row * width]);
    }
    for (int64_t k = 0; k < problem_.depth; k += piece_depth) {
      (*tools_.dots)[rows - 1]({problem_.weight(batch, left, k),
                                byte_size(problem_.w.dtype(), problem_.column_stride), columns,
                                std::min(piece_depth, problem_.depth - k),
                                staged + (first_row * stride_) + k, stride_, sums.data()});
    }
    for (int64_t row = 0; row < rows; ++row) {
      tools_.convert(run_of(&sums[row * width]), problem_.output(first_row + row).after(left),
                     columns);
    }
  }

  const Call& call_;
  const Problem& problem_;
  const ProductTools& tools_;
  int64_t stride_;
};

}  // namespace tensoryard::cpu
