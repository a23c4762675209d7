#pragma once

#include <tensoryard/sdk/plugin.hpp>

namespace tensoryard::cpu {

/// Refuses the first id outside [0, rows). Kernels call it before they write anything.
inline void check_ids(sdk::View ids, std::int64_t rows) {
  const auto walk = sdk::walk(ids);
  sdk::visit_dense(ids.dtype(), [&]<class T>() {
    for (std::int64_t position = 0; position < walk.count(); ++position) {
      const auto id = sdk::convert<std::int64_t>(ids.base<T>()[walk[position][0]]);
      if (id < 0 || id >= rows) {
        throw sdk::bad_id(position, id, rows);
      }
    }
  });
}

}  // namespace tensoryard::cpu
