// How a kernel reports bad data. An assert would kill the process's CUDA context, so each stream
// has a record in pinned memory instead, which the host reads without waiting.
#pragma once

#include <cstdint>

namespace tensoryard::cuda {

enum class Fault : std::uint8_t { none, bad_id, unquantizable, unfit_codes };

struct FaultRecord {
  /// The last launch that found a fault. Only kernels touch it.
  unsigned long long claimed;
  std::int64_t position, value, limit;
  /// A kernel sets it after the fields above, and the host clears it after reading them.
  Fault fault;
};

/// One launch's right to report.
struct FaultTicket {
  FaultRecord* record;
  unsigned long long launch;
};

}  // namespace tensoryard::cuda
