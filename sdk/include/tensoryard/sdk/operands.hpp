// Views that turn an op's operands into ones of its result's shape, so that one walk covers all.
#pragma once

#include <tensoryard/sdk/call.hpp>

namespace tensoryard::sdk {

/// The last axis of `operand`, from its storage's element `first`, repeated to the shape of `like`.
inline TyTensor repeated_row(View operand, std::int64_t first, View like) {
  TyTensor view = like.raw();
  view.storage = &operand.storage();
  view.offset = first;
  std::ranges::fill(view.strides, 0);
  view.strides[view.rank - 1] = operand.stride(-1);
  return view;
}

/// Calls visit(part, place) for each part of a `concat` that is not empty, with its place in the
/// result.
template <class Visit>
void each_part(const Call& call, Visit visit) {
  const auto axis = static_cast<int>(call.option(0).integer);
  std::int64_t first = 0;
  for (int index = 0; index < call.operand_count(); ++index) {
    const View part = call.operand(index);
    if (part.count() > 0) {
      visit(part, View(call.result().narrowed(axis, first, part.extent(axis))));
    }
    first += part.extent(axis);
  }
}

/// An axis with stride 1 and at least `least` elements, or -1.
inline int dense_axis(View view, std::int64_t least) {
  int axis = view.rank() - 1;
  while (axis >= 0 && (view.stride(axis) != 1 || view.extent(axis) < least)) {
    --axis;
  }
  return axis;
}

/// The two terms of `ada_values`.
struct AdaTerms {
  TyTensor table, timestep;

  static AdaTerms of(const Call& call) {
    const View table = call.operand(0);
    const View timestep = call.operand(1);
    AdaTerms terms{repeated_row(table, table.offset(), call.result()),
                   repeated_row(timestep, timestep.offset(), call.result())};
    terms.table.strides[0] = table.stride(0);
    terms.timestep.strides[0] = table.extent(1) * timestep.stride(-1);
    std::copy_n(timestep.raw().strides, timestep.rank(), terms.timestep.strides + 1);
    return terms;
  }
};

}  // namespace tensoryard::sdk
