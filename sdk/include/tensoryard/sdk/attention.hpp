// The shape of an `attention` call's work, and the pairs of `rope` and `rotate`.
#pragma once

#include <cmath>
#include <tensoryard/sdk/operands.hpp>
#include <tensoryard/sdk/plugin.hpp>

namespace tensoryard::sdk {

/// Plain data, fit to pass to a GPU. The queries that share a head of k and v are its *rows*: row r
/// is query r / group of that group's head r % group. So neighbouring rows see nearly the same
/// keys.
struct Attention {
  /// An operand's place in its storage. All zeros if it is absent.
  struct Axes {
    std::int64_t offset, batch, head, row, column;

    static Axes of(View view) {
      return view ? Axes{view.offset(), view.stride(0), view.stride(1), view.stride(2),
                         view.stride(3)}
                  : Axes{};
    }
  };

  /// The rows of one batch entry and one head of k and v.
  struct Set {
    std::int64_t batch, head;
  };

  static constexpr std::int64_t widest = 1024;  ///< of a head

  static Attention of(const Call& call) {
    const View q = call.operand(0);
    const View k = call.operand(1);
    const View lengths = call.operand(4);
    return {.batches = q.extent(0),
            .heads = k.extent(1),
            .group = q.extent(1) / k.extent(1),
            .queries = q.extent(2),
            .keys = k.extent(2),
            .width = q.extent(3),
            .value_width = call.operand(2).extent(3),
            .is_causal = call.option(0).integer,
            .result = Axes::of(call.result()),
            .q = Axes::of(q),
            .k = Axes::of(k),
            .v = Axes::of(call.operand(2)),
            .mask = Axes::of(call.operand(3)),
            .lengths = lengths ? Axes{lengths.offset(), lengths.stride(0)} : Axes{}};
  }

  [[nodiscard]] TY_PORTABLE std::int64_t sets() const { return batches * heads; }
  [[nodiscard]] TY_PORTABLE std::int64_t rows() const { return queries * group; }
  [[nodiscard]] TY_PORTABLE Set set(std::int64_t index) const {
    return {index / heads, index % heads};
  }

  /// Where a row starts in the result, q or the mask. A narrow `Row` makes the division cheap.
  template <class Row>
  [[nodiscard]] TY_PORTABLE std::int64_t row_in(const Axes& axes, Set set, Row row) const {
    const auto members = static_cast<Row>(group);
    return axes.offset + (set.batch * axes.batch) +
           (((set.head * group) + (row % members)) * axes.head) + (row / members * axes.row);
  }

  /// Where a key starts in k or v.
  TY_PORTABLE static std::int64_t key_in(const Axes& axes, Set set, std::int64_t key) {
    return axes.offset + (set.batch * axes.batch) + (set.head * axes.head) + (key * axes.row);
  }

  /// How many of the `length` keys in use a row may see. It may be negative.
  template <class Row>
  [[nodiscard]] TY_PORTABLE std::int64_t seen_by(Row row, std::int64_t length) const {
    return is_causal != 0 ? length - queries + 1 + (row / static_cast<Row>(group)) : length;
  }

  std::int64_t batches, heads, group, queries, keys, width, value_width, is_causal;
  Axes result, q, k, v, mask, lengths;
};

/// The rows of a kernel that reads k and v in any of `floats`, and both or k alone in q8_0.
inline void add_attention_rows(Kernels& kernels, const Rule& floats, Prepare prepare, Run run) {
  const Rule blocks = Rule{q8_0}.with(TY_UNIT_STRIDE);
  for (const auto& [k, v] : {std::pair(floats, floats), {blocks, blocks}, {blocks, floats}}) {
    kernels.add({.op = "attention",
                 .operands = {floats, k, v, Rule{boolean} | floats, any_integer},
                 .result = floats,
                 .options = "causal scale",
                 .prepare = prepare,
                 .run = run});
  }
}

/// The first and the second elements of a view's pairs, each [..., D/2].
struct Pairs {
  TyTensor first, second;

  static Pairs of(View view, bool is_interleaved) {
    const std::int64_t half = view.extent(-1) / 2;
    Pairs pairs{view.narrowed(-1, 0, half), view.narrowed(-1, is_interleaved ? 1 : half, half)};
    if (is_interleaved) {
      pairs.first.strides[view.rank() - 1] *= 2;
      pairs.second.strides[view.rank() - 1] *= 2;
    }
    return pairs;
  }
};

/// The views of `rope` or `rotate`, for a kernel that works on each pair by itself.
struct Turning {
  static Turning of(const Call& call, bool is_rope) {
    const bool is_interleaved = call.option(is_rope ? 1 : 0).integer != 0;
    Turning views{Pairs::of(call.result(), is_interleaved),
                  Pairs::of(call.operand(0), is_interleaved), call.operand(1)};
    if (const View given = call.operand(2)) {
      views.last = is_rope ? repeated_row(given, given.offset(), views.result.first) : given.raw();
    }
    return views;
  }

  [[nodiscard]] std::array<View, 6> all() const {
    return {result.first, result.second, x.first, x.second, angles, last ? &*last : nullptr};
  }

  Pairs result, x;
  View angles;                   ///< the positions, which lack the last axis; or the cosines
  std::optional<TyTensor> last;  ///< any frequencies; or the sines
};

/// The rows of such kernels, for f16, bf16 and f32.
inline void add_rotation_rows(Kernels& kernels, Run rope, Run rotate) {
  const Rule floats{f16, bf16, f32};
  kernels.add({.op = "rope",
               .operands = {floats, floats | Rule{boolean} | any_integer, floats},
               .result = floats,
               .options = "base style",
               .flags = TY_IN_PLACE,
               .run = rope});
  kernels.add({.op = "rotate",
               .operands = {floats, floats, floats},
               .result = floats,
               .options = "style",
               .flags = TY_IN_PLACE,
               .run = rotate});
}

inline constexpr double turns_in_radian = 0.15915494309189535;

/// For `rope` without `freqs`: each pair's frequency over that of the one before.
inline double frequency_ratio(const Call& call) {
  return std::pow(call.option(0).real, -2 / static_cast<double>(call.operand(0).extent(-1)));
}

/// The angle of so many turns, in [-pi, pi]. Taking the whole turns off in f64 is what keeps a far
/// position right.
TY_PORTABLE float angle_of(double turns) {
  return static_cast<float>((turns - std::rint(turns)) / turns_in_radian);
}

}  // namespace tensoryard::sdk
