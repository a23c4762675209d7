// The order of sort and topk, and how a GPU gets there.
#pragma once

#include <bit>
#include <tensoryard/sdk/lines.hpp>
#include <tensoryard/sdk/plugin.hpp>

namespace tensoryard::sdk {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>;

/// An integer in the order of the values: the two zeros tie, and all NaNs tie above infinity. For a
/// descending order, invert its bits. Not for f8.
template <class T>
TY_PORTABLE KeyOf<T> key_of(T value) {
  using Key = KeyOf<T>;
  if constexpr (is_float(dtype_of<T>)) {
    using Bits = std::conditional_t<sizeof(T) == 2, std::int16_t, Key>;
    const Key infinity = bits_as<Bits>(T(std::numeric_limits<float>::infinity()));
    const Key bits = bits_as<Bits>(value);
    const Key size = bits & std::numeric_limits<Bits>::max();
    return size > infinity ? infinity + 1 : (bits < 0 ? -size : size);
  } else if constexpr (std::is_same_v<T, std::uint32_t>) {
    return static_cast<Key>(value ^ 0x80000000U);
  } else {
    return convert<Key>(value);
  }
}

/// The longest line whose indices, those of its padding too, have 31 bits.
inline constexpr std::int64_t longest_sorted = (std::int64_t{1} << 31) - 2048;

template <Prepare Otherwise>
std::optional<std::int64_t> declining_long_lines(const Call& call) {
  return Lines::of(call).length > longest_sorted ? std::nullopt : Otherwise(call);
}

/// The rows of a kernel for both ops, whose option 1 says whether the greatest come first.
inline void add_sorting_rows(Kernels& kernels, Prepare prepare, Run run) {
  const Rule values = any_integer | Rule{boolean, f16, bf16, f32, f64};
  for (const bool is_whole : {true, false}) {
    kernels.add({.op = is_whole ? "sort" : "topk",
                 .operands = {values},
                 .result = values,
                 .second_result = {i64},
                 .options = is_whole ? "axis descending" : "axis largest k",
                 .flags = TY_ONE_DTYPE,
                 .prepare = prepare,
                 .run = run});
  }
}

/// With the `sort_into` of the job's plugin.
template <class Job>
void sort_along_axis(Job& job) {
  const Call& call = job.call;
  const int axis = Lines::axis_of(call);
  sort_into(job, call.operand(0).with_last(axis), call.result().with_last(axis),
            call.result(1).with_last(axis), call.option(1).integer != 0);
}

template <class Job>
void add_sorting_rows(Kernels& kernels) {
  add_sorting_rows(kernels, declining_long_lines<Job::template prepare<sort_along_axis<Job>>>,
                   Job::template run<sort_along_axis<Job>>);
}

/// A line cut into sorted runs of entries, each a key and an index. A run stands for `width`
/// elements, but holds only the first `kept` of them.
struct Runs {
  static Runs of(const Lines& lines, std::int64_t width) {
    const std::int64_t count = ceil_div(lines.length, width);
    const std::int64_t pitch = std::min(width, lines.kept);
    return {width, count, pitch,
            ((count - 1) * pitch) + std::min(pitch, lines.length - ((count - 1) * width))};
  }

  std::int64_t width, count;
  std::int64_t pitch;    ///< the entries in each run but the last
  std::int64_t entries;  ///< in the line
};

/// One launch of a sort on a GPU. In the first, a group of threads sorts a tile of entries with a
/// bitonic network: several short lines, or a run of a long one. Each later launch merges `ways`
/// runs, with a thread to each entry, which finds its place by searching the other runs. No two
/// entries are equal, so nothing depends on timing.
struct SortPass {
  static constexpr int tile_bits = 10;
  static constexpr int threads = 256;

  /// Calls launch(pass) for each pass in turn.
  template <class Job, class Launch>
  static void each(Job& job, const Lines& lines, std::int64_t entry_bytes, Launch launch) {
    const auto bits_for = [](std::int64_t count) -> std::int64_t {
      return std::min<int>(tile_bits, std::bit_width<std::uint64_t>(count - 1));
    };
    SortPass pass{.lines = lines.count(),
                  .length = lines.length,
                  .kept = lines.kept,
                  .width_bits = bits_for(lines.length),
                  .kept_bits = bits_for(lines.kept),
                  .is_across = lines.lie_side_by_side(4) ? 1 : 0};
    pass.made = Runs::of(lines, std::int64_t{1} << pass.width_bits);
    pass.groups = ceil_div(pass.lines * pass.made.count, 1 << (tile_bits - pass.width_bits));
    for (int turn = 0; pass.made.count > 1; ++turn) {
      if (turn < 2) {  // the runs only shrink
        pass.target = job.take(pass.lines * pass.made.entries * entry_bytes);
      }
      launch(pass);
      std::swap(pass.source, pass.target);
      pass.given = pass.made;
      pass.ways = pass.given.pitch <= 64 ? 16 : 4;
      pass.made = Runs::of(lines, pass.given.width * pass.ways);
      pass.groups = ceil_div(pass.lines * pass.given.entries, threads);
    }
    launch(pass);
  }

  std::int64_t lines, length, kept;
  std::int64_t width_bits, kept_bits;  ///< of a run in a tile, and of the part that must be sorted
  std::int64_t is_across;              ///< whether neighbouring threads take different lines
  std::int64_t ways;                   ///< 0 in the first pass
  std::int64_t groups;
  Runs given, made;  ///< a pass that makes one run writes the results
  std::byte* source;
  std::byte* target;
};

}  // namespace tensoryard::sdk
