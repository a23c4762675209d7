// cumsum, in f64 or i64. Along a line, a vector is summed in a few shifts, and only one addition
// waits for the vector before. Lines that lie side by side go in sheets, one to each lane.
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
      : lines(sdk::Lines::of(call)),
        is_across(lines.starts.row_length() >= 4 &&
                  std::abs(lines.starts.steps()[0]) < std::abs(lines.steps[0])) {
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
    const auto step = [&](Sums sums) TY_LAMBDA {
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
      for_pieces_of<width>(length, [&](int64_t column, auto count) TY_LAMBDA {
        const int64_t index = (line * length) + column;
        write(step(read(source.data, index & source.mask, count)), out, index, count);
      });
    }
    return hn::GetLane(carried);
  }

  /// Adds each row in turn to `sums`, which has room for whole vectors.
  HWY_FLATTEN static void across(Sheet in, Sheet out, int64_t rows, int64_t columns, Sum* sums) {
    for_pieces_of<width>(columns, [&](int64_t column, auto count) TY_LAMBDA {
      Sums made = load(d, sums + column);
      for (int64_t row = 0; row < rows; ++row) {
        made = hn::Add(made, read(in.data, (row * in.apart) + column, count));
        write(made, out.data, (row * out.apart) + column, count);
      }
      store(made, d, sums + column);
    });
  }

 private:
  HWY_INLINE static Sums read(const std::byte* from, int64_t index, auto count) {
    const auto terms =
        load(hn::Rebind<Term, decltype(d)>(), from + (index * int64_t{sizeof(Term)}), count);
    if constexpr (sizeof(Term) == sizeof(Sum)) {
      return terms;
    } else {
      return hn::PromoteTo(d, terms);
    }
  }

  HWY_INLINE static void write(Sums sums, std::byte* out, int64_t index, auto count) {
    if (out == nullptr) {
      return;
    }
    std::byte* const to = out + (index * int64_t{sizeof(Made)});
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
};

/// One segment of a band's lines.
template <class Term, class Sum>
class Task {
 public:
  Task(const Call& call, const Plan& plan, int64_t segment, bool writes)
      : x_(call.operand(0)),
        result_(call.result()),
        plan_(plan),
        lines_(plan.lines),
        first_(lines_.length * segment / plan.segments),
        end_(lines_.length * (segment + 1) / plan.segments),
        writes_(writes) {
    in_.open(x_, lines_.steps[0], sdk::dtype_of<Term>, convert);
    out_.open(result_, lines_.steps[1], made, convert);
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
  static constexpr Dtype made = sdk::dtype_of<typename Loops<Term, Sum>::Made>;

  /// Several lines come together only if each is whole in one piece.
  void go_along(const Offsets& at, int64_t width) {
    for (int64_t first = first_; first < end_; first += Stage::capacity) {
      const int64_t length = std::min(Stage::capacity, end_ - first);
      std::byte* const out = writes_ ? out_.place(at[1], first, false).data : nullptr;
      sums_[0] = Loops<Term, Sum>::along(in_.read(at[0], first, width * length), out, width, length,
                                         sums_[0]);
      if (writes_) {
        out_.put(at[1], first, width * length);
      }
    }
  }

  void go_across(const Offsets& at, int64_t width) {
    alignas(64) std::array<SheetBuffer, 2> buffers;
    const int64_t height = sheet_capacity / width;
    for (int64_t top = first_; top < end_; top += height) {
      const int64_t rows = std::min(height, end_ - top);
      const auto sheet_of = [&](View view, int index) {
        return sheet_at(view, at[index] + (top * lines_.steps[index]), lines_.starts.steps()[index],
                        lines_.steps[index]);
      };
      const Sheet in = staged(buffers[0], sheet_of(x_, 0), sdk::dtype_of<Term>, rows, width);
      const Sheet result = sheet_of(result_, 1);
      const Sheet out = writes_ ? itself_or(buffers[1], result, made, width) : Sheet{};
      Loops<Term, Sum>::across(in, out, rows, width, sums_.data());
      if (writes_ && out.data != result.data) {
        convert_sheet(out, result, rows, width);
      }
    }
  }

  Stage in_, out_;
  alignas(64) std::array<Sum, Stage::capacity> sums_;
  View x_, result_;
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
