// An op's definition: all that the core knows of it.
#pragma once

#include <tensoryard/dispatch.hpp>

namespace tensoryard::internal {

struct Call;

struct Op {
  OpInfo info;
  /// Checks the call, broadcasts its operands, and sets its results' dtypes and shapes.
  void (*infer)(Call&);
  /// The same op from simpler ones, into the call's `out` if it has one. No tensor if it cannot be.
  Tensor (*decompose)(const Call&) = nullptr;
  /// The formula converts each operand that holds values to the working dtype first.
  bool converts_operands = false;
  /// The formula rounds only at its end, so the work may be done in a wider float.
  bool rounds_once = true;
  /// The first operand is a table, which must never be expanded to look up a few rows.
  bool looks_up = false;
  /// The result is the first operand with some elements changed. A kernel gets the result in that
  /// operand's place, already holding its values.
  bool updates_first = false;
  /// Each element of the result comes from those at its place, in operands that `infer` broadcasts.
  /// So the axes may be taken in any order.
  bool is_pointwise = false;
  /// A plugin brought it.
  bool is_added = false;
};

inline constexpr int most_options = 4;

using Ops = std::vector<const Op*>;

inline Ops listed(std::span<const Op> definitions) {
  Ops ops;
  for (const Op& op : definitions) {
    ops.push_back(&op);
  }
  return ops;
}

// Each file in ops/ lists its own.
Ops product_ops();
Ops attention_ops();
Ops indexing_ops();
Ops norm_ops();
Ops modulation_ops();
Ops movement_ops();
Ops import_ops();
Ops reduction_ops();
Ops ordering_ops();
Ops elementwise_ops();

/// All that are built in.
const Ops& all_ops();
/// Built in or brought by a plugin. Null if there is none.
const Op* op_named(std::string_view name);

}  // namespace tensoryard::internal
