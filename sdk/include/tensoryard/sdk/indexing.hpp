// The shape of the work of the ops that read or write at indices along an axis.
#pragma once

#include <bit>
#include <tensoryard/sdk/plugin.hpp>
#include <utility>

namespace tensoryard::sdk {

/// Two views of the shape of `index`, which arrives broadcast.
struct Indexing {
  /// At index 0 along the axis. An element's own index moves it by that many strides.
  TyTensor indexed;
  /// Each element's offset is its index's position, for an error to name.
  TyTensor positions;
  int axis;
  std::int64_t extent, stride;  ///< of the indexed tensor, along the axis

  static Indexing of(const Call& call, View whole) {
    const View index = call.operand(1);
    const auto axis = static_cast<int>(call.option(0).integer);
    Indexing work{whole.raw(), index.raw(), axis, whole.extent(axis), whole.stride(axis)};
    std::ranges::copy(index.raw().shape, work.indexed.shape);
    work.indexed.strides[axis] = 0;
    work.positions.offset = 0;
    for (std::int64_t along = index.rank() - 1, count = 1; along >= 0; --along) {
      if (work.positions.strides[along] != 0) {
        work.positions.strides[along] = std::exchange(count, count * work.positions.shape[along]);
      }
    }
    return work;
  }

  /// For a GPU kernel in which each of `columns` threads goes through all `entries` along the axis:
  /// how many such threads, a power of two, should share out the slices.
  [[nodiscard]] std::int64_t owners(std::int64_t entries, std::int64_t columns,
                                    std::int64_t enough_threads) const {
    return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
        std::max<std::int64_t>(1, std::min({entries, extent, enough_threads / columns}))));
  }
};

struct IndexingKernels {
  Run gather, scatter, index_add;
};

/// The rows of a device that moves any dtype, converts only among f16, bf16 and f32 as it scatters,
/// and adds all but f64.
inline void add_indexing_rows(Kernels& kernels, const IndexingKernels& runs) {
  const auto add = [&](const char* op, const Rule& values, std::size_t operands,
                       std::uint32_t flags, Run run) {
    std::vector<Rule> rules(operands, values);
    rules[1] = any_integer;
    kernels.add({.op = op,
                 .operands = rules,
                 .result = values,
                 .options = "axis",
                 .flags = flags,
                 .run = run});
  };
  for (const char* op : {"gather", "index_select"}) {
    add(op, any_dense, 2, TY_ONE_DTYPE, runs.gather);
  }
  for (const char* op : {"scatter", "index_copy"}) {
    add(op, any_dense, 3, TY_ONE_DTYPE, runs.scatter);
    add(op, {f16, bf16, f32}, 3, 0, runs.scatter);
  }
  add("index_add", any_integer | Rule{f8_e4m3, f8_e5m2, f16, bf16, f32}, 3, TY_ONE_DTYPE,
      runs.index_add);
}

/// A view without the repeats of its broadcast axes.
inline TyTensor distinct(View view) {
  TyTensor compact = view.raw();
  for (int axis = 0; axis < compact.rank; ++axis) {
    compact.shape[axis] = compact.strides[axis] == 0
                              ? std::min<std::int64_t>(compact.shape[axis], 1)
                              : compact.shape[axis];
  }
  return compact;
}

}  // namespace tensoryard::sdk
