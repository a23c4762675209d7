// For kernels that make a quantized result, with a thread for each block.
#pragma once

#include "device/rows.cuh"

namespace tensoryard::cuda {

/// Where this thread's block starts, in Rows whose first view is the result.
template <class Block, std::size_t N>
struct OwnBlock {
  static constexpr int length = Block::format.length;

  static Grid grid(const Rows<N>& rows, int threads) {
    return thread_each(rows.count * rows.length / length, threads);
  }

  TY_DEVICE explicit OwnBlock(const Rows<N>& rows)
      : rows(rows),
        row(thread_item() * length / rows.length),
        column(thread_item() * length % rows.length) {}

  [[nodiscard]] TY_DEVICE bool exists() const { return row < rows.count; }

  TY_DEVICE void write(const Block& block) const {
    reinterpret_cast<Block*>(rows.lines[0].first)[(rows.offsets(row)[0] + column) / length] = block;
  }

  const Rows<N>& rows;
  std::int64_t row, column;
};

}  // namespace tensoryard::cuda
