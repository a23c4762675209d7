// from_codes. A thread takes one block, and a second launch reports the first row that did not fit.
#include <tensoryard/formats/from_codes.hpp>

#include "device/faults.cuh"
#include "device/own_block.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

using Row = unsigned long long;
constexpr int threads = 128;

struct Importing {
  Rows<4> rows;                      // the result, codes, scales, and zero points if any
  std::int64_t scale_run, zero_run;  // the codes that share one
  int bits;
  Row* first_bad;  // starts as all ones
  FaultTicket ticket;
};

template <class Block>
__global__ __launch_bounds__(threads, 1) void import_blocks(const __grid_constant__ Importing job) {
  constexpr int group = Block::format.group;
  constexpr int groups = Block::format.groups();
  const OwnBlock<Block, 4> own(job.rows);
  ptx::await_turn();
  if (!own.exists()) {
    return;
  }
  const auto [result, codes, scales, zero_points] = job.rows[own.row];
  Block block{};
  bool fits = true;
  TY_UNROLLED for (int index = 0; index < groups; ++index) {
    const std::int64_t column = own.column + (index * group);
    std::array<std::int64_t, group> given;
    TY_UNROLLED for (int at = 0; at < group; at += chunk_length) {
      sdk::store(&given[at], load<std::int64_t, Integers>(codes, {column + at, chunk_length}));
    }
    fits &= formats::import_group(
        block, index, given, read<float, Dense>(scales, column / job.scale_run),
        zero_points ? read<std::int64_t, Integers>(zero_points, column / job.zero_run) : 0,
        job.bits);
  }
  own.write(block);
  if (!fits) {
    atomicMin(job.first_bad, own.row);
  }
}

__global__ void report_first(const __grid_constant__ Importing job) {
  ptx::await_turn();
  if (*job.first_bad != ~Row{0} && claim(job.ticket)) {
    report(job.ticket, Fault::unfit_codes, static_cast<std::int64_t>(*job.first_bad), job.bits);
  }
}

void from_codes(const sdk::Call& call) {
  const auto rows =
      Rows<4>::along_last({call.result(), call.operand(0), call.operand(1), call.operand(2)});
  const auto run_of = [&](sdk::View factors) {
    return factors ? rows.length / factors.extent(-1) : 1;
  };
  const Importing job{rows,
                      run_of(call.operand(1)),
                      run_of(call.operand(2)),
                      static_cast<int>(call.option(0).integer),
                      reinterpret_cast<Row*>(call.scratch()),
                      stream_of(call).ticket()};
  stream_of(call).fill(job.first_bad, 0xff, sizeof(Row));
  formats::WithZeroPoints::each([&]<class Block>() {
    if (call.result().dtype() == Block::format.dtype) {
      launch(call, import_blocks<Block>, OwnBlock<Block, 4>::grid(rows, threads), job);
    }
  });
  launch(call, report_first, {1, warp_lanes}, job);
}

}  // namespace

void add_from_codes(sdk::Kernels& kernels) {
  kernels.add(
      {.op = "from_codes",
       .operands = {sdk::any_integer, sdk::any_float, sdk::any_integer},
       .result = sdk::Rule{q2_z, q4_z, q8_z, q8_z16}.with(TY_UNIT_STRIDE),
       .options = "bits",
       .prepare =
           [](const sdk::Call& /*call*/) { return std::optional<std::int64_t>(sizeof(Row)); },
       .run = from_codes});
}

}  // namespace tensoryard::cuda
