// Which rows could serve a call, and what each would need.
#pragma once

#include "dispatch/call.hpp"
#include "dispatch/plan_cache.hpp"

namespace tensoryard::internal {

inline constexpr int most_signed_operands = 5;

/// For a call with no more operands than that.
Signature signature_of(const Call& call);

Plans make_plans(const Call& call);

/// Whether `to` holds every value of the dense dtype `from`.
bool widens(Dtype from, Dtype to);

/// The dtype to which the op's formula first converts an operand.
Dtype read_as(const Call& call, int index);

}  // namespace tensoryard::internal
