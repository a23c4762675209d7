// Running a loop over every element of up to three operands and a result, on all threads.
#pragma once

#include "tuned/strips.hpp"

namespace tensoryard::cpu {

using Inputs = std::array<Strip, 3>;
using Loop = void (*)(const Inputs& in, const Strip& out, int64_t count);

/// A loop works on copies, which no store can change. They are made field by field, since one wide
/// load would wait for the separate stores that have just made the original.
TY_PORTABLE Strip copy_of(const Strip& strip) {
  return {strip.data, strip.dtype, strip.mask, strip.streams};
}
TY_PORTABLE Inputs copy_of(const Inputs& in) {
  return {copy_of(in[0]), copy_of(in[1]), copy_of(in[2])};
}

struct Mapping {
  std::array<View, 3> operands;  ///< of the result's shape, or absent
  View result;
  std::array<Dtype, 3> read_as;  ///< the dtypes of the loop's strips
  Dtype written_as;
  Loop loop;
  Convert convert;
};

void map(const Call& call, const Mapping& mapping);

/// A plain loop, left to the compiler to vectorize, for elementwise op number `op` in the SDK's
/// list. For integers and f64.
Loop plain_loop(int op, Dtype working);

}  // namespace tensoryard::cpu
