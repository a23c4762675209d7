// quantize to q8_0, whose rule is fixed. A thread takes one block.
#include <tensoryard/formats/q8_0.hpp>

#include "device/faults.cuh"
#include "device/own_block.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

using Block = formats::Q80;
using Sources = Floats::With<double>;
constexpr int threads = 128;
constexpr int block_length = Block::format.length;

struct Quantizing {
  Rows<3> rows;  // the result, x, and importance if any
  FaultTicket ticket;
};

/// False if the block cannot hold the values. The rule has no use for importance, but checks it.
TY_DEVICE bool quantize_block(const Rows<3>& rows, std::int64_t row, std::int64_t column,
                              Block& block) {
  const auto [result, x, importance] = rows[row];
  std::array<float, block_length> values;
  bool is_valid = true;
  TY_UNROLLED for (int first = 0; first < block_length; first += chunk_length) {
    const Piece piece{column + first, chunk_length};
    sdk::store(&values[first], load<float, Sources>(x, piece));
    for (const float weight : load<float, Sources>(importance, piece)) {
      is_valid &= weight >= 0 && weight < INFINITY;
    }
  }
  return is_valid && block.quantize(values.data());
}

__global__ __launch_bounds__(threads) void quantize_q8_0(const __grid_constant__ Quantizing job) {
  const OwnBlock<Block, 3> own(job.rows);
  ptx::await_turn();
  if (!own.exists()) {
    return;
  }
  Block block{};
  const bool fits = quantize_block(job.rows, own.row, own.column, block);
  own.write(fits ? block : Block{});
  if (!fits && claim(job.ticket)) {
    report(job.ticket, Fault::unquantizable, own.row);
  }
}

void quantize(const sdk::Call& call) {
  const auto rows = Rows<3>::along_last({call.result(), call.operand(0), call.operand(1)});
  launch(call, quantize_q8_0, OwnBlock<Block, 3>::grid(rows, threads),
         {rows, stream_of(call).ticket()});
}

}  // namespace

void add_quantize(sdk::Kernels& kernels) {
  kernels.add({.op = "quantize",
               .operands = {Sources::rule(), Sources::rule()},
               .result = sdk::Rule{q8_0}.with(TY_UNIT_STRIDE),
               .run = quantize});
}

}  // namespace tensoryard::cuda
