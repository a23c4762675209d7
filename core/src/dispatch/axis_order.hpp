#pragma once

#include "dispatch/call.hpp"

namespace tensoryard::internal {

/// The order, outermost first, in which the axes of a pointwise call's tensors all lie in memory.
/// Nothing if that is their own order, or if they disagree. Broadcast tensors have no say.
std::optional<Shape> shared_axis_order(const Call& call);

}  // namespace tensoryard::internal
