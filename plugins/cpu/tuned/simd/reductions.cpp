// Reductions of floats. Long reductions are cut into fixed segments, whose partial
// results are joined in order, so the answer does not depend on the number of threads.
#include <ranges>
#include <tensoryard/sdk/reduction.hpp>

#include "tuned/simd/lines.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

enum class Goal : std::uint8_t { sum, mean, min, max, argmin, argmax };

struct Partial {
  double value;
  int64_t index;
};

constexpr int64_t segment_length = 65536;
constexpr int64_t block = 256;  // elements of a band's line that are joined in f32

struct Plan : sdk::Reduction {
  Plan(const Call& call, bool keeps_order) : sdk::Reduction(of(call)) {
    if (!keeps_order && inner.axes() > 1) {
      inner = in_memory_order(call.operand(0));
    }
    const int64_t length = inner.count();
    is_across = suits_lanes(length, inner.steps()[0], outer.row_length(), outer.steps()[0]);
    if (length == 0 || inner.axes() > 1 || (!is_across && length > block)) {
      segments = std::max<int64_t>(1, sdk::ceil_div(length, segment_length));
      return;
    }
    constexpr int64_t enough_tasks = 8;
    const int64_t widest = is_across ? Stage::capacity : 256;
    band = sdk::round_up(sdk::ceil_div(outer.count(), sdk::ceil_div(outer.count(), widest)),
                         pair_length);
    bands = sdk::ceil_div(outer.count(), band);
    segments = std::clamp(std::min(length * band / (4 * segment_length), length / 256), 1L,
                          std::max(enough_tasks / bands, 1L));
  }

  int64_t band = 0;  // lines that are taken together; 0 if each is taken by itself
  int64_t bands = 0, segments;
  bool is_across;  // a band has a line in each lane; if not, its lines are short

 private:
  /// A walk over all of x, from offset 0.
  static sdk::Walk<1> in_memory_order(View x) {
    std::array<std::pair<int64_t, int64_t>, TY_MAX_RANK> axes{};
    for (int axis = 0; axis < x.rank(); ++axis) {
      axes[axis] = {x.stride(axis), x.extent(axis)};
    }
    std::ranges::sort(
        std::span(axes).first(std::min(x.rank(), TY_MAX_RANK)), std::greater(),
        [](const auto& axis) { return axis.first == 0 ? INT64_MAX : std::abs(axis.first); });
    TyTensor sorted = x.raw();
    sorted.offset = 0;
    for (int axis = 0; axis < x.rank(); ++axis) {
      std::tie(sorted.strides[axis], sorted.shape[axis]) = axes[axis];
    }
    return sdk::walk(sorted);
  }
};

HWY_INLINE float total_of(const Strip& strip, int64_t length) {
  Pair sum = both(splat(0));
  for_pairs(length, [&](int64_t index, auto count)
                        TY_LAMBDA { sum = sum + AnyFloat::read(strip, index, count); });
  return sum_of(sum);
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

  /// `width` lines that are neighbours, from their element `first` to `end`.
  class Band {
   public:
    Band(View x, const Plan& plan)
        : step_(plan.inner.steps()[0]), apart_(plan.outer.steps()[0]), is_across_(plan.is_across) {
      stage_.open(x, is_across_ ? apart_ : step_, as_vector_float(x.dtype()), convert);
    }

    void reduce(int64_t origin, int64_t width, int64_t first, int64_t end, Partial* partials) {
      std::fill_n(partials, width, Partial{adds ? 0 : -INFINITY, first});
      for (; first < end; first += block) {
        reduce_across(origin + (first * step_), width, std::min(block, end - first));
        for (int64_t line = 0; line < width; ++line) {
          join(partials[line],
               {values_[line], gives_index ? first + static_cast<int>(places_[line]) : 0});
        }
      }
    }

    /// For lines that are one block.
    void reduce_into(int64_t origin, int64_t width, int64_t length, const Run& out) {
      is_across_ ? reduce_across(origin, width, length) : reduce_each(origin, width, length);
      for (int64_t line = 0; Wanted != Goal::sum && !gives_index && line < width; ++line) {
        values_[line] = adds ? values_[line] / static_cast<float>(length) : values_[line] * sign;
      }
      convert(run_of((gives_index ? places_ : values_).data()), out, width);
    }

   private:
    HWY_FLATTEN void reduce_each(int64_t origin, int64_t width, int64_t length) {
      for (int64_t line = 0; line < width; ++line) {
        const Strip strip = stage_.read(origin + (line * apart_), 0, length);
        values_[line] = adds ? total_of(strip, length) : peak_of(strip, length, sign);
        if constexpr (gives_index) {
          places_[line] = static_cast<float>(find(strip, length, values_[line] * sign));
        }
      }
    }

    HWY_FLATTEN void reduce_across(int64_t origin, int64_t width, int64_t length) {
      std::fill_n(values_.data(), sdk::round_up(width, pair_length), adds ? 0 : -INFINITY);
      std::fill_n(places_.data(), gives_index ? sdk::round_up(width, pair_length) : 0, 0);
      int64_t place = 0;
      for (; stage_.is_direct() && place + 4 <= length; place += 4) {
        take_rows<4>(origin, place, width);
      }
      for (; place < length; ++place) {
        take_rows<1>(origin, place, width);
      }
    }

    /// Several rows at once spare loads and stores of what the lines hold.
    template <int Rows>
    HWY_INLINE void take_rows(int64_t origin, int64_t first, int64_t width) {
      std::array<Strip, Rows> strips;
      unrolled<Rows>([&](auto row) TY_LAMBDA {
        strips[row] = stage_.read(origin + ((first + row) * step_), 0, width);
      });
      const Strip values{run_of(values_.data()).data};
      const Strip places{run_of(places_.data()).data};
      for_pairs(width, [&](int64_t line, auto count) TY_LAMBDA {
        Pair held = F32::read(values, line, Whole{});
        Pair best = gives_index ? F32::read(places, line, Whole{}) : held;
        unrolled<Rows>([&](auto row) TY_LAMBDA {
          const Pair value = AnyFloat::read(strips[row], line, count);
          const Floats here = splat(static_cast<float>(first + row));
          take(value.a, here, held.a, best.a);
          take(value.b, here, held.b, best.b);
        });
        F32::write(held, values, line, Whole{});
        if constexpr (gives_index) {
          F32::write(best, places, line, Whole{});
        }
      });
    }

    HWY_INLINE static void take(Floats value, Floats place, Floats& held, Floats& best) {
      if constexpr (adds) {
        held = hn::Add(held, value);
      } else {
        value = sign < 0 ? hn::Neg(value) : value;
        const auto stays = hn::Or(hn::IsNaN(held), hn::Le(value, held));
        held = hn::IfThenElse(stays, held, value);
        best = hn::IfThenElse(stays, best, place);
      }
    }

    Stage stage_;
    alignas(64) std::array<float, Stage::capacity> values_, places_;
    int64_t step_, apart_;
    bool is_across_;
  };

  static std::optional<int64_t> prepare(const Call& call) {
    const Plan plan(call, gives_index);
    return plan.segments == 1 ? 0 : plan.outer.count() * plan.segments * int64_t{sizeof(Partial)};
  }

  static void finish(const Call& call, const Plan& plan, int64_t element, const Partial& partial) {
    const auto count = static_cast<double>(Wanted == Goal::mean ? plan.inner.count() : 1);
    gives_index ? call.result().write(element, partial.index)
                : call.result().write(element, partial.value * sign / count);
  }

  /// These two leave any segments' partial results in `partials`, a segment after another.
  static void go_by_lines(const Call& call, const Plan& plan, Partial* partials) {
    const View x = call.operand(0);
    const int64_t length = plan.inner.count();
    call.parallel_ranges(
        plan.outer.count() * plan.segments, sdk::ceil_div(segment_length, length + 16),
        [&](int64_t first, int64_t end, int /*worker*/) {
          Stage stage;
          stage.open(x, plan.inner.steps()[0], as_vector_float(x.dtype()), convert);
          for (int64_t task = first; task < end; ++task) {
            const auto [output, segment] = std::div(task, plan.segments);
            const auto at = plan.outer[output];
            const int64_t start = segment * segment_length;
            const Partial partial =
                reduce(stage, plan.inner, at[0], start, std::min(length, start + segment_length));
            if (plan.segments == 1) {
              finish(call, plan, at[1], partial);
            } else {
              partials[(segment * plan.outer.count()) + output] = partial;
            }
          }
        });
  }

  static void go_by_bands(const Call& call, const Plan& plan, Partial* partials) {
    const View out = call.result();
    const int64_t length = plan.inner.count();
    const int64_t step = plan.outer.steps()[1];
    call.parallel_ranges(
        plan.bands * plan.segments, sdk::ceil_div(elements_per_task, plan.band * length),
        [&](int64_t first, int64_t end, int /*worker*/) {
          Band band(call.operand(0), plan);
          std::array<Partial, Stage::capacity> own;
          for (int64_t task = first; task < end; ++task) {
            const int64_t segment = task / plan.bands;
            int64_t line = task % plan.bands * plan.band;
            const int64_t last = std::min(line + plan.band, plan.outer.count());
            plan.outer.runs(line, last, [&](const auto& at, int64_t width) {
              if (plan.segments > 1) {
                band.reduce(at[0], width, length * segment / plan.segments,
                            length * (segment + 1) / plan.segments,
                            partials + (segment * plan.outer.count()) + line);
              } else if (length <= block) {
                band.reduce_into(at[0], width, length, {out.at(at[1]), out.dtype(), step});
              } else {
                band.reduce(at[0], width, 0, length, own.data());
                for (int64_t index = 0; index < width; ++index) {
                  finish(call, plan, at[1] + (index * step), own[index]);
                }
              }
              line += width;
            });
          }
        });
  }

  static void run(const Call& call) {
    const Plan plan(call, gives_index);
    auto* const partials = reinterpret_cast<Partial*>(call.scratch());
    (plan.band == 0 ? go_by_lines : go_by_bands)(call, plan, partials);
    const int64_t outputs = plan.segments > 1 ? plan.outer.count() : 0;
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t segment = 1; segment < plan.segments; ++segment) {
        join(partials[output], partials[(segment * outputs) + output]);
      }
      finish(call, plan, plan.outer[output][1], partials[output]);
    }
  }
};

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
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
