#pragma once

#include <tensoryard/sdk/plugin.hpp>

namespace tensoryard::cpu {

/// Refuses the first id outside [0, rows). Kernels call it before they write anything.
inline void check_ids(sdk::View ids, std::int64_t rows) {
  const auto walk = sdk::walk(ids);
  sdk::visit_dense(ids.dtype(), [&]<class T>() {
    std::int64_t position = 0;
    walk.runs(0, walk.count(), [&](const auto& at, std::int64_t length) {
      const T* const run = ids.base<T>() + at[0];
      for (std::int64_t index = 0; index < length; ++index, ++position) {
        const auto id = sdk::convert<std::int64_t>(run[index * walk.steps()[0]]);
        if (id < 0 || id >= rows) {
          throw sdk::bad_id(position, id, rows);
        }
      }
    });
  });
}

}  // namespace tensoryard::cpu
