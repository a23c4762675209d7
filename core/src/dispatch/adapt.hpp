// The steps that stand between a call and a kernel that does not take it as it is.
#pragma once

#include "dispatch/call.hpp"
#include "dispatch/plan_cache.hpp"

namespace tensoryard::internal {

/// An operand, brought to the device, dtype and layout that the plan's row takes.
Tensor adapt_operand(const Call& call, const Plan& plan, int index);

/// Turns what a kernel made into the call's result: in its dtype, and in its `out` if it has one.
Tensor deliver(const Call& call, const Tensor& made);

/// An operand, uploaded if it is not on the call's device.
Tensor on_device(const Call& call, int index);

/// An operand, unpacked if it is packed.
Tensor plain_operand(const Call& call, int index);

}  // namespace tensoryard::internal
