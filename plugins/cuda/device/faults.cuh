// Reporting bad data from a kernel, and looking up ids.
#pragma once

#include <tensoryard/sdk/operands.hpp>

#include "device/rows.cuh"

namespace tensoryard::cuda {

/// True in only one thread of a launch, and in none while an earlier fault is unread.
TY_DEVICE bool claim(const FaultTicket& ticket) {
  const volatile FaultRecord& record = *ticket.record;
  return atomicExch(&ticket.record->claimed, ticket.launch) != ticket.launch &&
         record.fault == Fault::none;
}

TY_DEVICE void report(const FaultTicket& ticket, Fault fault, std::int64_t position,
                      std::int64_t value = 0, std::int64_t limit = 0) {
  volatile FaultRecord& record = *ticket.record;
  record.position = position;
  record.value = value;
  record.limit = limit;
  __threadfence_system();
  record.fault = fault;
}

/// The table of an `embedding`, whose Rows are the result, the table's first row, and the ids.
struct Lookup {
  std::int64_t table_rows = 0;
  std::int64_t row_stride = 0;
  FaultTicket ticket{};

  static Lookup of(const sdk::Call& call) {
    return {call.operand(0).extent(0), call.operand(0).stride(0), stream_of(call).ticket()};
  }

  /// The table's rows are those of its last axis, from its element number `first`.
  static Rows<3> rows_of(sdk::View result, sdk::View table, std::int64_t first, sdk::View ids) {
    return Rows<3>::along_last({result, sdk::repeated_row(table, first, result), ids});
  }

  static Rows<3> rows_of(const sdk::Call& call) {
    return rows_of(call.result(), call.operand(0), call.operand(0).offset(), call.operand(1));
  }

  [[nodiscard]] TY_DEVICE bool has(std::int64_t id) const { return id >= 0 && id < table_rows; }

  /// Whichever thread comes first, it reports the first bad id, as the CPU does.
  TY_DEVICE void refuse(const Rows<3>& rows) const {
    if (claim(ticket)) {
      for (std::int64_t position = 0; position < rows.count; ++position) {
        if (const auto id = read<std::int64_t, Integers>(rows[position][2], 0); !has(id)) {
          report(ticket, Fault::bad_id, position, id, table_rows);
          return;
        }
      }
    }
  }
};

}  // namespace tensoryard::cuda
