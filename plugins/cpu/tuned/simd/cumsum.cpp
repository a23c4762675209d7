// cumsum, in f64 or i64. Along a line, a vector is summed in a few shifts, and only one addition
// waits for the vector before. Lines that lie side by side go a row at a time, one to each lane.
//
// Few long lines are cut into segments, which are totalled first. The cuts do not depend on the
// number of threads.
#include <bit>
#include <tensoryard/sdk/elementwise.hpp>
#include <tensoryard/sdk/lines.hpp>

#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

using Offsets = sdk::Walk<3>::Offsets;

struct Plan {
  explicit Plan(const Call& call)
      : lines(sdk::Lines::of(call)), is_across(lines.lie_side_by_side(4)) {
    constexpr int64_t enough_tasks = 16;
    constexpr int64_t least_segment = 4 * elements_per_task;
    band = std::max(sdk::ceil_div(elements_per_task, lines.length + 16), is_across ? 256L : 1L);
    bands = sdk::ceil_div(lines.count(), band);
    segments = std::clamp(lines.length * std::min(band, lines.count()) / least_segment, 1L,
                          std::max(enough_tasks / bands, 1L));
    const Offsets& apart = lines.starts.steps();
    const bool follow_on =
        apart[0] == lines.length * lines.steps[0] && apart[1] == lines.length * lines.steps[1];
    together =
        is_across ? Stage::capacity : std::max(follow_on ? Stage::capacity / lines.length : 1, 1L);
  }

  sdk::Lines lines;
  bool is_across;
  int64_t band;      // lines to a task
  int64_t together;  // lines to a strip
  int64_t bands, segments;
};

/// Loops over strips of `Term`, whose sums are kept as `Sum`. They write strips of Term for floats,
/// or of Sum for integers, or nothing where `out` is null.
template <class Term, class Sum>
struct Loops {
  using Made = std::conditional_t<std::is_integral_v<Sum>, Sum, Term>;
  static constexpr hn::ScalableTag<Sum> d{};
  static constexpr int width = static_cast<int>(hn::MaxLanes(d));
  using Sums = hn::Vec<decltype(d)>;

  /// Through `lines` lines of `length` that follow each other. Gives the last one's sum.
  HWY_FLATTEN static Sum along(const Strip& in, std::byte* out, int64_t lines, int64_t length,
                               Sum before) {
    constexpr hn::RebindToSigned<decltype(d)> places;
    const auto last = hn::Set(places, width - 1);
    Sums carried = hn::Zero(d);
    const auto step = [&](Sums sums, int64_t /*index*/) TY_LAMBDA {
      unrolled<std::countr_zero<unsigned>(width)>([&](auto power) TY_LAMBDA {
        constexpr int shift = 1 << power;
        const auto from = hn::IndicesFromVec(d, hn::And(hn::Iota(places, -shift), last));
        sums = hn::Add(sums,
                       hn::IfThenZeroElse(hn::FirstN(d, shift), hn::TableLookupLanes(sums, from)));
      });
      const Sums made = hn::Add(carried, sums);
      carried = hn::Add(carried, hn::TableLookupLanes(sums, hn::IndicesFromVec(d, last)));
      return made;
    };
    const Strip source = copy_of(in);
    for (int64_t line = 0; line < lines; ++line) {
      carried = hn::Set(d, before);
      each_vector(source, out, line * length, (line + 1) * length, step);
    }
    return hn::GetLane(carried);
  }

  /// Adds a row to `sums`, which has room for whole vectors.
  HWY_FLATTEN static void across(const Strip& in, std::byte* out, int64_t count, Sum* sums) {
    each_vector(copy_of(in), out, 0, count, [&](Sums terms, int64_t index) TY_LAMBDA {
      const Sums made = hn::Add(load(d, sums + index), terms);
      store(made, d, sums + index);
      return made;
    });
  }

 private:
  HWY_INLINE static Sums read(const std::byte* from, auto count) {
    const auto terms = load(hn::Rebind<Term, decltype(d)>(), from, count);
    if constexpr (sizeof(Term) == sizeof(Sum)) {
      return terms;
    } else {
      return hn::PromoteTo(d, terms);
    }
  }

  HWY_INLINE static void write(Sums sums, std::byte* to, auto count) {
    constexpr hn::Rebind<Made, decltype(d)> made;
    if constexpr (std::is_same_v<Made, Sum>) {
      store(sums, made, to, count);
    } else if constexpr (TY_REAL_VECTORS) {
      store(hn::DemoteTo(made, sums), made, to, count);
    } else {  // Highway's emulation has no infinity
      std::array<Made, width> narrow;
      std::ranges::copy(sdk::bits_as<std::array<Sum, width>>(sums), narrow.begin());
      store(hn::LoadU(made, narrow.data()), made, to, count);
    }
  }

  HWY_INLINE static void each_vector(const Strip& in, std::byte* out, int64_t index, int64_t end,
                                     auto step) {
    const auto one = [&](auto count) TY_LAMBDA {
      const Sums sums = step(read(in.data + ((index & in.mask) * sizeof(Term)), count), index);
      if (out != nullptr) {
        write(sums, out + (index * sizeof(Made)), count);
      }
    };
    for (; index + width <= end; index += width) {
      one(Whole{});
    }
    if (index < end) {
      one(static_cast<int>(end - index));
    }
  }
};

/// One segment of a band's lines.
template <class Term, class Sum>
class Task {
 public:
  Task(const Call& call, const Plan& plan, int64_t segment, bool writes)
      : plan_(plan),
        lines_(plan.lines),
        first_(lines_.length * segment / plan.segments),
        end_(lines_.length * (segment + 1) / plan.segments),
        writes_(writes) {
    const Offsets& steps = plan.is_across ? lines_.starts.steps() : lines_.steps;
    in_.open(call.operand(0), steps[0], sdk::dtype_of<Term>, convert);
    out_.open(call.result(), steps[1], sdk::dtype_of<typename Loops<Term, Sum>::Made>, convert);
  }

  /// The lines start from `before`, or from zero if that is null. A task that does not write gives
  /// their sums in `totals`.
  void run(int64_t band, const Sum* before, Sum* totals) {
    int64_t line = band * plan_.band;
    lines_.starts.runs(
        line, std::min(line + plan_.band, lines_.count()), [&](Offsets at, int64_t count) {
          for (; count > 0; count -= plan_.together) {
            const int64_t width = std::min(plan_.together, count);
            std::fill_n(sums_.data(), plan_.is_across ? sdk::round_up(width, lanes) : 1, 0);
            if (before != nullptr) {
              std::copy_n(before + line, width, sums_.data());
            }
            plan_.is_across ? go_across(at, width) : go_along(at, width);
            if (!writes_) {
              std::copy_n(sums_.data(), width, totals + line);
            }
            line += width;
            at[0] += width * lines_.starts.steps()[0];
            at[1] += width * lines_.starts.steps()[1];
          }
        });
  }

 private:
  /// Calls loop(in, out) on a piece of a run of x and of the result.
  void pass(int64_t source, int64_t target, int64_t first, int64_t count, auto loop) {
    const Strip in = in_.read(source, first, count);
    if (writes_) {
      out_.write(target, first, count, false, [&](const Strip& out) { loop(in, out.data); });
    } else {
      loop(in, nullptr);
    }
  }

  /// Several lines come together only if each is whole in one piece.
  void go_along(const Offsets& at, int64_t width) {
    for (int64_t first = first_; first < end_; first += Stage::capacity) {
      const int64_t length = std::min(Stage::capacity, end_ - first);
      pass(at[0], at[1], first, width * length, [&](const Strip& in, std::byte* out) {
        sums_[0] = Loops<Term, Sum>::along(in, out, width, length, sums_[0]);
      });
    }
  }

  void go_across(const Offsets& at, int64_t width) {
    for (int64_t row = first_; row < end_; ++row) {
      pass(at[0] + (row * lines_.steps[0]), at[1] + (row * lines_.steps[1]), 0, width,
           [&](const Strip& in, std::byte* out) {
             Loops<Term, Sum>::across(in, out, width, sums_.data());
           });
    }
  }

  Stage in_, out_;
  alignas(64) std::array<Sum, Stage::capacity> sums_;
  const Plan& plan_;
  const sdk::Lines& lines_;
  int64_t first_, end_;
  bool writes_;
};

/// The scratch holds, for each segment but the last, each line's sum up to its end.
template <class Term, class Sum>
void scan(const Call& call) {
  const Plan plan(call);
  const int64_t count = plan.lines.count();
  auto* const ends = reinterpret_cast<Sum*>(call.scratch());
  const auto each_task = [&](int64_t segments, bool only_totals) {
    call.parallel_for(plan.bands * segments, [&](int64_t task, int /*worker*/) {
      const int64_t segment = task / plan.bands;
      Task<Term, Sum>(call, plan, segment, !only_totals)
          .run(task % plan.bands,
               only_totals || segment == 0 ? nullptr : ends + ((segment - 1) * count),
               ends + (segment * count));
    });
  };
  if (plan.segments > 1) {
    each_task(plan.segments - 1, true);
    for (int64_t at = count; at < (plan.segments - 1) * count; ++at) {
      ends[at] = sdk::elementwise::Add::apply(ends[at], ends[at - count]);
    }
  }
  each_task(plan.segments, false);
}

void cumsum(const Call& call) {
  const Dtype x = call.operand(0).dtype();
  const Dtype result = call.result().dtype();
  if (result == i64) {
    x == u32 || x == i64 ? scan<int64_t, int64_t>(call) : scan<std::int32_t, int64_t>(call);
  } else if (is_float(x) && x != f64 && result != f64) {
    scan<float, double>(call);
  } else {
    scan<double, double>(call);
  }
}

}  // namespace

void add_cumsum(sdk::Kernels& kernels) {
  kernels.add({.op = "cumsum",
               .operands = {sdk::any_dense},
               .result = sdk::any_float | sdk::Rule{i64},
               .options = "axis",
               .flags = TY_IN_PLACE,
               .prepare =
                   [](const Call& call) {
                     const Plan plan(call);
                     return std::optional(byte_size(f64, (plan.segments - 1) * plan.lines.count()));
                   },
               .run = cumsum});
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
