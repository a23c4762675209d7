// A matrix times a vector, with the matrix read once, as it lies. Either operand may be the matrix.
#include "tuned/simd/direct_products.hpp"
#include "tuned/simd/lines.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

/// Each result is one line of the matrix times the vector.
class VectorProduct {
 public:
  static constexpr int64_t band = 256;  // lines at a time

  explicit VectorProduct(const Problem& problem)
      : problem_(problem),
        is_by_column_(problem.rows > 1),
        step_(is_by_column_ ? problem.x.stride(-1) : problem.depth_stride),
        apart_(is_by_column_ ? problem.row_walk.steps()[0] : problem.column_stride),
        is_across_(suits_lanes(problem.depth, step_, problem.rows * problem.columns, apart_)) {
    const View matrix = is_by_column_ ? problem.x : problem.w;
    const View vector = is_by_column_ ? problem.w : problem.x;
    matrix_.open(matrix, is_across_ ? apart_ : step_, as_vector_float(matrix.dtype()), convert);
    vector_.open(vector, is_by_column_ ? problem.depth_stride : problem.x.stride(-1), f32, convert);
  }

  /// At most `band` of a batch's lines, from `first` on.
  void run(int64_t batch, int64_t first, int64_t count) {
    const int64_t weights = problem_.batch_walk[batch][0];
    const View out = problem_.out;
    if (!is_by_column_) {
      const auto at = problem_.row_walk[batch];
      std::fill_n(totals_.data(), band, 0);
      problem_.read_bias(first, count, totals_.data(), convert);
      multiply(weights + (first * apart_), at[0], count, problem_.output(batch).after(first));
      return;
    }
    float bias = 0;
    problem_.read_bias(0, 1, &bias, convert);
    first += batch * problem_.rows;
    problem_.row_walk.runs(first, first + count, [&](const auto& at, int64_t lines) {
      std::fill_n(totals_.data(), band, bias);
      multiply(at[0], weights, lines, {out.at(at[1]), out.dtype(), problem_.row_walk.steps()[1]});
    });
  }

 private:
  void multiply(int64_t matrix, int64_t vector, int64_t lines, const Run& out) {
    const int64_t piece = is_across_ ? 256 : Stage::capacity;  // keeps each lane's sum short
    for (int64_t k = 0; k < problem_.depth; k += piece) {
      const int64_t depth = std::min(piece, problem_.depth - k);
      const Strip factors = vector_.read(vector, k, depth);
      is_across_ ? go_across(matrix + (k * step_), factors, lines, depth)
                 : go_along(matrix + (k * step_), factors, lines, depth);
    }
    convert(run_of(totals_.data()), out, lines);
  }

  HWY_FLATTEN void go_along(int64_t matrix, Strip factors, int64_t lines, int64_t depth) {
    for (int64_t line = 0; line < lines; ++line) {
      const Strip values = matrix_.read(matrix + (line * apart_), 0, depth);
      Pair sum = both(splat(0));
      for_pairs(depth, [&](int64_t k, auto count) TY_LAMBDA {
        sum = mul_add(AnyFloat::read(values, k, count), F32::read(factors, k, count), sum);
      });
      totals_[line] += sum_of(sum);
    }
  }

  HWY_FLATTEN void go_across(int64_t matrix, Strip factors, int64_t lines, int64_t depth) {
    alignas(64) std::array<float, band> sums{};
    const Strip held{run_of(sums.data()).data};
    for (int64_t k = 0; k < depth; ++k) {
      const Strip values = matrix_.read(matrix + (k * step_), 0, lines);
      const Pair factor =
          both(splat(reinterpret_cast<const float*>(factors.data)[k & factors.mask]));
      for_pairs(lines, [&](int64_t line, auto count) TY_LAMBDA {
        F32::write(
            mul_add(AnyFloat::read(values, line, count), factor, F32::read(held, line, Whole{})),
            held, line, Whole{});
      });
    }
    std::ranges::transform(totals_, sums, totals_.begin(), std::plus());
  }

  Stage matrix_, vector_;
  std::array<float, band> totals_;
  const Problem& problem_;
  bool is_by_column_;     // x is the matrix
  int64_t step_, apart_;  // of the matrix: along a line, and from one to the next
  bool is_across_;
};

void multiply_vectors(const Call& call, const Problem& problem) {
  const int64_t lines = problem.rows * problem.columns;
  // Few long lines are shared out singly.
  const int64_t height = lines < 16 ? std::clamp<int64_t>(work_per_task / problem.depth, 1, lines)
                                    : std::min(lines, VectorProduct::band);
  const int64_t bands = sdk::ceil_div(lines, height);
  call.parallel_ranges(problem.batches * bands,
                       sdk::ceil_div(2 * elements_per_task, height * problem.depth),
                       [&](int64_t first, int64_t end, int /*worker*/) {
                         VectorProduct product(problem);
                         for (int64_t task = first; task < end; ++task) {
                           const int64_t top = task % bands * height;
                           product.run(task / bands, top, std::min(height, lines - top));
                         }
                       });
}

}  // namespace

DirectProduct vector_product_for(const Problem& problem) {
  // One row against weights that lie along K is what the dots are for.
  const bool suits = problem.rows == 1 ? problem.depth_stride != 1 || problem.depth < step_length
                                       : problem.columns == 1;
  return suits && problem.depth > 0 && problem.rows * problem.columns * problem.depth > 4096
             ? multiply_vectors
             : nullptr;
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
