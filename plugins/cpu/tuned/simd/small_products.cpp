// Weights of at most 64 by 64. Each matrix becomes f32 rows in the first cache, with no padding
// along K, and meets a few rows of x at a time.
#include "tuned/simd/direct_products.hpp"
#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

constexpr int64_t widest = 64;
constexpr int64_t band = sheet_capacity / widest;  // rows that are converted at once
constexpr int tile_rows = 4;
constexpr int most_vectors = TY_AVX512 ? 4 : 3;

class SmallProduct {
 public:
  explicit SmallProduct(const Problem& problem)
      : problem_(problem), width_(sdk::round_up(problem.columns, lanes)) {
    std::fill_n(weights_.data(), problem.depth * width_, 0);
    std::fill_n(bias_.data(), width_, 0);
    problem.read_bias(0, problem.columns, bias_.data(), convert);
  }

  /// Rows `first` to `end`, counted through all batches.
  void run(int64_t first, int64_t end) {
    for (int64_t batch = first / problem_.rows; first < end; ++batch) {
      hold_weights(batch);
      const int64_t last = std::min(end, (batch + 1) * problem_.rows);
      problem_.row_walk.runs(first, last, [&](const auto& at, int64_t count) {
        const auto [x_apart, out_apart] = problem_.row_walk.steps();
        for (int64_t top = 0; top < count; top += band) {
          multiply(sheet_of(problem_.x, at[0] + (top * x_apart), x_apart),
                   sheet_of(problem_.out, at[1] + (top * out_apart), out_apart),
                   std::min(band, count - top));
        }
      });
      first = last;
    }
  }

 private:
  static Sheet sheet_of(View view, int64_t first, int64_t apart) {
    return sheet_at(view, first, view.stride(-1), apart);
  }

  void hold_weights(int64_t batch) {
    for (int64_t k = 0; k < problem_.depth; k += band) {
      const Run first{const_cast<std::byte*>(problem_.weight(batch, 0, k)), problem_.w.dtype(),
                      problem_.column_stride};
      convert_sheet({first, problem_.depth_stride}, {run_of(&weights_[k * width_]), width_},
                    std::min(band, problem_.depth - k), problem_.columns);
    }
  }

  void multiply(const Sheet& x, const Sheet& out, int64_t rows) {
    const Sheet in = x.dtype == f32 ? x : Sheet{run_of(x_.data()), problem_.depth};
    if (x.dtype != f32) {
      convert_sheet(x, in, rows, problem_.depth);
    }
    const bool is_direct = out.dtype == f32 && out.step == 1;
    const Sheet sums = is_direct ? out : Sheet{run_of(sums_.data()), problem_.columns};
    for (int64_t left = 0; left < width_; left += int64_t{most_vectors} * lanes) {
      unrolled<most_vectors>([&](auto less) TY_LAMBDA {
        if (std::min<int64_t>((width_ - left) / lanes, most_vectors) == less + 1) {
          tiles<less + 1>(in, sums, rows, left);
        }
      });
    }
    if (!is_direct) {
      convert_sheet(sums, out, rows, problem_.columns);
    }
  }

  /// A tile that would pass the last row does that row again.
  template <int Vectors>
  HWY_NOINLINE void tiles(const Sheet& x, const Sheet& out, int64_t rows, int64_t left) const {
    const int64_t step = x.step;
    for (int64_t top = 0; top < rows; top += tile_rows) {
      std::array<const float*, tile_rows> lines;
      std::array<Floats, std::size_t{tile_rows} * Vectors> sums;
      unrolled<tile_rows>([&](auto row) TY_LAMBDA {
        lines[row] = reinterpret_cast<float*>(x.data) + (std::min(top + row, rows - 1) * x.apart);
      });
      unrolled<tile_rows * Vectors>(
          [&](auto at) TY_LAMBDA { sums[at] = load(df, &bias_[left + (at % Vectors * lanes)]); });
      const float* weights = &weights_[left];
      for (int64_t k = 0; k < problem_.depth; ++k, weights += width_) {
        unrolled<tile_rows * Vectors>([&](auto at) TY_LAMBDA {
          sums[at] = hn::MulAdd(load(df, weights + (at % Vectors * lanes)),
                                splat(lines[at / Vectors][k * step]), sums[at]);
        });
      }
      unrolled<tile_rows * Vectors>([&](auto at) TY_LAMBDA {
        const int64_t column = left + (at % Vectors * lanes);
        float* const line = reinterpret_cast<float*>(out.data) +
                            (std::min(top + (at / Vectors), rows - 1) * out.apart);
        at % Vectors == Vectors - 1
            ? store(sums[at], df, line + column, static_cast<int>(problem_.columns - column))
            : store(sums[at], df, line + column);
      });
    }
  }

  alignas(64) std::array<float, widest * widest> weights_;
  alignas(64) std::array<float, sheet_capacity> x_, sums_;
  alignas(64) std::array<float, widest> bias_;
  const Problem& problem_;
  int64_t width_;  // of a row of `weights_`
};

void multiply_small(const Call& call, const Problem& problem) {
  const int64_t row_work = (problem.depth + 16) * sdk::round_up(problem.columns, 16);
  call.parallel_ranges(
      problem.all_rows(), sdk::round_up(4 * work_per_task / row_work, band),
      [&](int64_t first, int64_t end, int /*worker*/) { SmallProduct(problem).run(first, end); });
}

}  // namespace

DirectProduct small_product_for(const Problem& problem) {
  const bool suits = problem.depth > 0 && problem.depth <= widest && problem.columns <= widest;
  return suits ? multiply_small : nullptr;
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
