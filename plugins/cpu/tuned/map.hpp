// Running a loop over every element of up to three operands and a result, on all threads.
#pragma once

#include "tuned/sheets.hpp"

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
  ConvertSheet convert_sheet;
};

/// Small contiguous calls are common, and their time is all in the set-up. False for any other.
[[gnu::always_inline]] inline bool map_at_once(const Mapping& mapping) {
  const TyTensor& result = mapping.result.raw();
  int64_t count = 1;
  bool is_plain = mapping.result.dtype() == mapping.written_as;
  for (int axis = result.rank - 1; axis >= 0; count *= result.shape[axis--]) {
    const auto follows = [&](View view) { return !view || view.raw().strides[axis] == count; };
    const auto& [a, b, c] = mapping.operands;
    is_plain &=
        result.shape[axis] == 1 || (follows(result) && follows(a) && follows(b) && follows(c));
  }
  const auto strip_of = [&](View view, Dtype dtype) {
    is_plain &= !view || view.dtype() == dtype;
    return Strip{view ? Run{view.base(), dtype}.after(view.offset()).data : nullptr, dtype};
  };
  const Inputs in{strip_of(mapping.operands[0], mapping.read_as[0]),
                  strip_of(mapping.operands[1], mapping.read_as[1]),
                  strip_of(mapping.operands[2], mapping.read_as[2])};
  if (!is_plain || count > elements_per_task) {
    return false;
  }
  mapping.loop(in, strip_of(result, mapping.written_as), count);
  return true;
}

void map(const Call& call, const Mapping& mapping);

/// A plain loop, left to the compiler to vectorize, for elementwise op number `op` in the SDK's
/// list. For integers and f64.
Loop plain_loop(int op, Dtype working);

}  // namespace tensoryard::cpu
