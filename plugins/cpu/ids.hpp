#pragma once

#include <tensoryard/sdk/plugin.hpp>

namespace tensoryard::cpu {

/// Calls visit(position, id) in row-major order.
void for_each_id(sdk::View ids, auto visit) {
  const auto walk = sdk::walk(ids);
  sdk::visit_dense(ids.dtype(), [&]<class T>() {
    std::int64_t position = 0;
    walk.runs(0, walk.count(), [&](const auto& at, std::int64_t length) {
      const T* const run = ids.base<T>() + at[0];
      for (std::int64_t index = 0; index < length; ++index, ++position) {
        visit(position, sdk::convert<std::int64_t>(run[index * walk.steps()[0]]));
      }
    });
  });
}

/// Refuses the first id outside [0, rows). Kernels call it before they write anything.
inline void check_ids(sdk::View ids, std::int64_t rows) {
  for_each_id(ids, [rows](std::int64_t position, std::int64_t id) {
    if (id < 0 || id >= rows) {
      throw sdk::bad_id(position, id, rows);
    }
  });
}

}  // namespace tensoryard::cpu
