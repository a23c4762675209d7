// A matrix times a vector, with the matrix read once, as it lies. Either operand may be the matrix.
#include "tuned/simd/direct_products.hpp"
#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

constexpr int64_t band = 256;  // lines at a time
using Totals = std::array<float, band>;

/// Some of a batch's lines.
struct Band {
  int64_t batch, first, count;
};

/// Each result is one line of the matrix times the vector.
class VectorProduct {
 public:
  explicit VectorProduct(const Problem& problem)
      : problem_(problem),
        is_by_column_(problem.rows > 1),
        matrix_(is_by_column_ ? problem.x : problem.w),
        step_(is_by_column_ ? problem.x.stride(-1) : problem.depth_stride),
        apart_(is_by_column_ ? problem.row_walk.steps()[0] : problem.column_stride),
        is_across_(problem.rows * problem.columns >= 4 &&
                   (problem.depth < 32 || std::abs(apart_) < std::abs(step_))) {
    lines_.open(matrix_, step_, as_vector_float(matrix_.dtype()), convert);
    vector_.open(is_by_column_ ? problem.w : problem.x,
                 is_by_column_ ? problem.depth_stride : problem.x.stride(-1), f32, convert);
  }

  /// Gives the sums from `k` up to `end`. Those from 0 start with the bias.
  void sum(const Band& lines, int64_t k, int64_t end, Totals& totals) {
    totals.fill(0);
    if (k == 0) {
      problem_.read_bias(is_by_column_ ? 0 : lines.first, is_by_column_ ? 1 : lines.count,
                         totals.data(), convert);
      std::fill_n(totals.begin(), is_by_column_ ? band : 0, float{totals[0]});
    }
    const int64_t piece = is_across_ ? 256 : Stage::capacity;  // keeps each lane's sum short
    each_run(lines, [&](int64_t matrix, int64_t vector, int64_t done, int64_t count, const Run&) {
      for (int64_t at = k; at < end; at += piece) {
        const int64_t depth = std::min(piece, end - at);
        const Strip factors = vector_.read(vector, at, depth);
        is_across_ ? go_across(matrix + (at * step_), factors, count, depth, &totals[done])
                   : go_along(matrix + (at * step_), factors, count, depth, &totals[done]);
      }
    });
  }

  void write(const Band& lines, Totals& totals) const {
    each_run(lines, [&](int64_t, int64_t, int64_t done, int64_t count, const Run& out) {
      convert(run_of(&totals[done]), out, count);
    });
  }

 private:
  /// Calls visit(where the matrix and the vector start, lines before, lines, their results) for
  /// each run of evenly spaced lines.
  void each_run(const Band& lines, auto visit) const {
    const int64_t weights = problem_.batch_walk[lines.batch][0];
    if (!is_by_column_) {
      visit(weights + (lines.first * apart_), problem_.row_walk[lines.batch][0], 0, lines.count,
            problem_.output(lines.batch).after(lines.first));
      return;
    }
    const int64_t first = (lines.batch * problem_.rows) + lines.first;
    int64_t done = 0;
    problem_.row_walk.runs(first, first + lines.count, [&](const auto& at, int64_t count) {
      visit(at[0], weights, std::exchange(done, done + count), count,
            Run{problem_.out.at(at[1]), problem_.out.dtype(), problem_.row_walk.steps()[1]});
    });
  }

  /// Calls loop(dtype) with a constant, which takes the branches out of AnyFloat.
  HWY_INLINE void with_dtype(auto loop) const {
    matrix_.dtype() == f32 ? loop(f32) : (matrix_.dtype() == f16 ? loop(f16) : loop(bf16));
  }

  HWY_FLATTEN void go_along(int64_t matrix, Strip factors, int64_t lines, int64_t depth,
                            float* totals) {
    with_dtype([&](Dtype dtype) TY_LAMBDA {
      for (int64_t line = 0; line < lines; ++line) {
        Strip values = lines_.read(matrix + (line * apart_), 0, depth);
        values.dtype = dtype;
        Pair sum = both(splat(0));
        for_pairs(depth, [&](int64_t k, auto count) TY_LAMBDA {
          sum = mul_add(AnyFloat::read(values, k, count), F32::read(factors, k, count), sum);
        });
        totals[line] += sum_of(sum);
      }
    });
  }

  /// A line to each lane. Sheets have a row for each k.
  HWY_FLATTEN void go_across(int64_t matrix, Strip factors, int64_t lines, int64_t depth,
                             float* totals) const {
    alignas(64) SheetBuffer buffer;
    alignas(64) Totals sums{};
    const Strip held{run_of(sums.data()).data};
    const int64_t height = sheet_capacity / lines;
    for (int64_t top = 0; top < depth; top += height) {
      const int64_t rows = std::min(height, depth - top);
      const Sheet sheet = staged(buffer, sheet_at(matrix_, matrix + (top * step_), apart_, step_),
                                 as_vector_float(matrix_.dtype()), rows, lines);
      with_dtype([&](Dtype dtype) TY_LAMBDA {
        for_pairs(lines, [&](int64_t line, auto count) TY_LAMBDA {
          Pair sum = F32::read(held, line, Whole{});
          Pair other = both(splat(0));  // they take turns, which halves the chain of additions
          for (int64_t row = 0; row < rows; ++row) {
            const auto factor = sdk::load<float>(factors.data + (4 * ((top + row) & factors.mask)));
            const Pair next =
                mul_add(AnyFloat::read({sheet.data, dtype}, (row * sheet.apart) + line, count),
                        both(splat(factor)), sum);
            sum = other;
            other = next;
          }
          F32::write(sum + other, held, line, Whole{});
        });
      });
    }
    std::transform(totals, totals + lines, sums.begin(), totals, std::plus());
  }

  Stage lines_, vector_;
  const Problem& problem_;
  bool is_by_column_;  // x is the matrix
  View matrix_;
  int64_t step_, apart_;  // of the matrix: along a line, and from one to the next
  bool is_across_;
};

/// Few long lines are cut into segments, whose sums are added in order.
void multiply_vectors(const Call& call, const Problem& problem) {
  constexpr int64_t enough_tasks = 16;
  const int64_t lines = problem.rows * problem.columns;
  const int64_t height = std::min(lines, band);
  const int64_t bands = sdk::ceil_div(lines, height);
  const int64_t count = problem.batches * bands;
  const auto band_of = [&](int64_t index) {
    const int64_t first = index % bands * height;
    return Band{index / bands, first, std::min(height, lines - first)};
  };
  const int64_t segments =
      std::min({enough_tasks / count, height * problem.depth / (2 * elements_per_task),
                problem.depth / 256});
  if (segments < 2) {
    call.parallel_ranges(count, sdk::ceil_div(2 * elements_per_task, height * problem.depth),
                         [&](int64_t first, int64_t end, int /*worker*/) {
                           VectorProduct product(problem);
                           Totals totals;
                           for (int64_t index = first; index < end; ++index) {
                             product.sum(band_of(index), 0, problem.depth, totals);
                             product.write(band_of(index), totals);
                           }
                         });
    return;
  }
  alignas(64) std::array<Totals, enough_tasks> totals;
  const int64_t length = sdk::round_up(sdk::ceil_div(problem.depth, segments), pair_length);
  call.parallel_for(count * segments, [&](int64_t task, int /*worker*/) {
    const int64_t k = task / count * length;
    VectorProduct(problem).sum(band_of(task % count), k, std::min(k + length, problem.depth),
                               totals[task]);
  });
  for (int64_t task = count; task < count * segments; ++task) {
    Totals& whole = totals[task % count];
    std::ranges::transform(whole, totals[task], whole.begin(), std::plus());
  }
  for (int64_t index = 0; index < count; ++index) {
    VectorProduct(problem).write(band_of(index), totals[index]);
  }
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
