// Reductions of floats, and softmax. Long reductions are cut into fixed segments, whose partial
// results are joined in order, so the answer does not depend on the number of threads.
#include <tensoryard/sdk/reduction.hpp>

#include "tuned/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

enum class Goal : std::uint8_t { sum, mean, min, max, argmin, argmax };

struct Partial {
  double value;
  int64_t index;
};

HWY_INLINE float total_of(const Strip& strip, int64_t length) {
  Pair sum = both(splat(0));
  for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
    sum = sum + padded<AnyFloat>(AnyFloat::read(strip, index, count), count, 0);
  });
  return sum_of(sum);
}

/// The greatest of `sign` times the values, or NaN if there is one.
HWY_INLINE float peak_of(const Strip& strip, int64_t length, float sign) {
  Pair peak = both(splat(-INFINITY));
  auto has_nan = hn::IsNaN(peak.a);
  for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
    const Pair value =
        padded<AnyFloat>(AnyFloat::read(strip, index, count) * both(splat(sign)), count, -INFINITY);
    peak = {hn::Max(peak.a, value.a), hn::Max(peak.b, value.b)};
    has_nan = hn::Or(has_nan, hn::Or(hn::IsNaN(value.a), hn::IsNaN(value.b)));
  });
  return hn::AllFalse(df, has_nan) ? hn::GetLane(hn::MaxOfLanes(df, hn::Max(peak.a, peak.b))) : NAN;
}

/// The index of the first value that equals `wanted` or is NaN. There must be one.
HWY_INLINE int64_t find(const Strip& strip, int64_t length, float wanted) {
  for (int64_t index = 0;; index += pair_length) {
    const Pair values = AnyFloat::read(strip, index, static_cast<int>(length - index));
    for (const int half : {0, 1}) {
      const Floats value = half == 0 ? values.a : values.b;
      if (const auto lane =
              hn::FindFirstTrue(df, hn::Or(hn::Eq(value, splat(wanted)), hn::IsNaN(value)));
          lane >= 0) {
        return index + (int64_t{half} * lanes) + lane;
      }
    }
  }
}

template <Goal Wanted>
struct Reducer {
  static constexpr bool adds = Wanted == Goal::sum || Wanted == Goal::mean;
  static constexpr bool gives_index = Wanted == Goal::argmin || Wanted == Goal::argmax;
  static constexpr float sign = Wanted == Goal::min || Wanted == Goal::argmin ? -1 : 1;
  static constexpr int64_t segment_length = 65536;

  static bool beats(double value, double held) { return !std::isnan(held) && !(value <= held); }

  static void join(Partial& held, const Partial& later) {
    if (adds) {
      held.value += later.value;
    } else if (beats(later.value, held.value)) {
      held = later;
    }
  }

  static Partial reduce(Stage& stage, const sdk::Walk<1>& inner, int64_t origin, int64_t first,
                        int64_t end) {
    Partial partial{adds ? 0 : -INFINITY, first};
    inner.runs(first, end, [&](const auto& at, int64_t length) HWY_ATTR {
      for (int64_t done = 0; done < length; done += Stage::capacity) {
        const int64_t count = std::min(Stage::capacity, length - done);
        const Strip strip = stage.read(origin + at[0], done, count);
        Partial piece{adds ? total_of(strip, count) : peak_of(strip, count, sign), first + done};
        if (gives_index && beats(piece.value, partial.value)) {
          piece.index += find(strip, count, static_cast<float>(piece.value) * sign);
        }
        join(partial, piece);
      }
      first += length;
    });
    return partial;
  }

  static int64_t segments_of(const sdk::Reduction& shape) {
    return std::max<int64_t>(1, sdk::ceil_div(shape.inner.count(), segment_length));
  }

  static std::optional<int64_t> prepare(const Call& call) {
    const auto shape = sdk::Reduction::of(call);
    return segments_of(shape) == 1
               ? 0
               : shape.outer.count() * segments_of(shape) * int64_t{sizeof(Partial)};
  }

  static void run(const Call& call) {
    const auto shape = sdk::Reduction::of(call);
    const View x = call.operand(0);
    const int64_t length = shape.inner.count();
    const int64_t segments = segments_of(shape);
    const auto finish = [&](int64_t output, const Partial& partial) {
      if (gives_index) {
        call.result().write(shape.outer[output][1], partial.index);
      } else {
        call.result().write(
            shape.outer[output][1],
            partial.value * sign / (Wanted == Goal::mean ? static_cast<double>(length) : 1));
      }
    };
    auto* const partials = reinterpret_cast<Partial*>(call.scratch());
    call.parallel_ranges(
        shape.outer.count() * segments, sdk::ceil_div(segment_length, length + 16),
        [&](int64_t first, int64_t end, int /*worker*/) {
          Stage stage;
          stage.open(x, shape.inner.steps()[0], as_vector_float(x.dtype()), convert);
          for (int64_t task = first; task < end; ++task) {
            const int64_t start = task % segments * segment_length;
            const Partial partial = reduce(stage, shape.inner, shape.outer[task / segments][0],
                                           start, std::min(length, start + segment_length));
            if (segments == 1) {
              finish(task, partial);
            } else {
              partials[task] = partial;
            }
          }
        });
    for (int64_t output = 0; segments > 1 && output < shape.outer.count(); ++output) {
      Partial* const own = partials + (output * segments);
      std::for_each(own + 1, own + segments, [&](const Partial& later) { join(*own, later); });
      finish(output, *own);
    }
  }
};

/// The exponentials of a row, up to `kept` of which stay in a buffer between their sum and their
/// use.
class Softmax {
 public:
  Softmax(View x, View out) : width_(x.extent(-1)) {
    in_.open(x, width_ > 1 ? x.stride(-1) : 1, as_vector_float(x.dtype()), convert);
    out_.open(out, width_ > 1 ? out.stride(-1) : 1, out.dtype(), convert);
  }

  void row(int64_t source, int64_t target) {
    float peak = std::numeric_limits<float>::lowest();
    for_pieces([&](int64_t first, int64_t count) HWY_ATTR {
      const float found = peak_of(in_.read(source, first, count), count, 1);
      peak = found <= peak || std::isnan(peak) ? peak : found;
    });
    double total = 0;
    for_pieces(
        [&](int64_t first, int64_t count) { total += exponentiate(source, first, count, peak); });
    const auto factor = static_cast<float>(total == 0 ? 0 : 1 / total);
    for_pieces([&](int64_t first, int64_t length) {
      if (first >= kept) {
        exponentiate(source, first, length, peak);
      }
      out_.write(target, first, length, false,
                 [&](const Strip& out) { scale(place_of(first), out, length, factor); });
    });
  }

 private:
  static constexpr int64_t kept = 8 * Stage::capacity;

  void for_pieces(auto visit) const {
    for (int64_t first = 0; first < width_; first += Stage::capacity) {
      visit(first, std::min(Stage::capacity, width_ - first));
    }
  }

  Strip place_of(int64_t first) {
    return {run_of(&exponentials_[std::min(first, kept)]).data, f32};
  }

  HWY_FLATTEN float exponentiate(int64_t source, int64_t first, int64_t length, float peak) {
    const Strip in = in_.read(source, first, length);
    const Strip place = place_of(first);
    Pair sum = both(splat(0));
    for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
      const Pair shifted = AnyFloat::read(in, index, count) - both(splat(peak));
      const Pair value = padded<AnyFloat>({math::exp(shifted.a), math::exp(shifted.b)}, count, 0);
      F32::write(value, place, index, Whole{});
      sum = sum + value;
    });
    return sum_of(sum);
  }

  static void scale(Strip in, Strip out, int64_t length, float factor) {
    for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
      AnyFloat::write(F32::read(in, index, Whole{}) * both(splat(factor)), out, index, count);
    });
  }

  Stage in_, out_;
  alignas(64) std::array<float, kept + Stage::capacity> exponentials_;
  int64_t width_;
};

void softmax(const Call& call) {
  const auto axis = static_cast<int>(call.option(0).integer);
  const TyTensor x = call.operand(0).with_last(axis);
  const TyTensor out = call.result().with_last(axis);
  const auto rows = sdk::walk(View(x).without_last(), out);
  call.parallel_ranges(rows.count(), sdk::ceil_div(elements_per_task / 2, View(x).extent(-1)),
                       [&](int64_t first, int64_t end, int /*worker*/) {
                         Softmax worker(x, out);
                         for (int64_t row = first; row < end; ++row) {
                           worker.row(rows[row][0], rows[row][1]);
                         }
                       });
}

template <Goal Wanted>
void add_reduction(sdk::Kernels& kernels, const char* op) {
  kernels.add({.op = op,
               .operands = {stageable_floats()},
               .result = Reducer<Wanted>::gives_index ? sdk::Rule{i64} : vector_floats(),
               .options = "axis keepdims",
               .prepare = Reducer<Wanted>::prepare,
               .run = Reducer<Wanted>::run});
}

}  // namespace

void add_reductions(sdk::Kernels& kernels) {
  add_reduction<Goal::sum>(kernels, "sum");
  add_reduction<Goal::mean>(kernels, "mean");
  add_reduction<Goal::min>(kernels, "min");
  add_reduction<Goal::max>(kernels, "max");
  add_reduction<Goal::argmin>(kernels, "argmin");
  add_reduction<Goal::argmax>(kernels, "argmax");
  kernels.add({.op = "softmax",
               .operands = {stageable_floats()},
               .result = vector_floats(),
               .options = "axis",
               .flags = TY_IN_PLACE,
               .run = softmax});
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
