// The shape of a reduction's work.
#pragma once

#include <tensoryard/sdk/call.hpp>
#include <tensoryard/sdk/walk.hpp>

namespace tensoryard::sdk {

/// Result element `i` lies at outer[i][1], and reduces the elements at outer[i][0] + inner[j][0].
struct Reduction {
  Walk<2> outer;
  Walk<1> inner;

  /// For an op whose options start with `axis` and `keepdims`.
  static Reduction of(const Call& call) {
    const View x = call.operand(0);
    const bool has_axis = call.option(0).kind != TY_UNSET;
    const auto axis = static_cast<int>(call.option(0).integer);
    TyTensor reduced = has_axis ? x.with_last(axis) : x.raw();
    const TyTensor kept = View(reduced).without_last(has_axis ? 1 : x.rank());
    std::copy(reduced.shape + kept.rank, reduced.shape + x.rank(), reduced.shape);
    std::copy(reduced.strides + kept.rank, reduced.strides + x.rank(), reduced.strides);
    reduced.rank -= kept.rank;
    reduced.offset = 0;
    const bool keeps_axis = has_axis && call.option(1).integer != 0;
    return {walk(kept, keeps_axis ? call.result().with_last(axis) : call.result().raw()),
            walk(reduced)};
  }
};

}  // namespace tensoryard::sdk
