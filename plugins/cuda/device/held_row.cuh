// A row kept in the registers of the threads along x, so that a kernel can pass over it several
// times for one read of memory. Whatever lies past 16384 elements is read again on each pass.
#pragma once

#include "device/rows.cuh"

namespace tensoryard::cuda {

inline constexpr int held_chunks = 4;
inline constexpr int most_row_threads = 512;

/// A row takes part of a warp, or a block of whole warps. That depends on its length alone, so
/// its result does not depend on the batch that it is in.
inline Grid held_grid(std::int64_t rows, std::int64_t length) {
  constexpr int shared_block = 4 * warp_lanes;
  const std::int64_t chunks = sdk::ceil_div(length, chunk_length);
  const std::int64_t wanted = chunks <= warp_lanes
                                  ? static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(chunks))
                                  : sdk::round_up(sdk::ceil_div(chunks, held_chunks), warp_lanes);
  const auto lanes = static_cast<int>(std::min<std::int64_t>(wanted, most_row_threads));
  const int height = lanes <= warp_lanes ? shared_block / lanes : 1;
  return {sdk::ceil_div(rows, height), lanes, height};
}

/// This thread's row, which may be past the last.
TY_DEVICE std::int64_t held_index() {
  return (std::int64_t{blockIdx.x} * blockDim.y) + threadIdx.y;
}

template <class Set>
class HeldRow {
 public:
  /// Threads with no row pass a length of 0: their neighbours' shuffles need them.
  TY_DEVICE HeldRow(const Line& line, std::int64_t length) : line_(line), length_(length) {
    std::array<typename Set::Raw, held_chunks> raw;
    TY_UNROLL for (int turn = 0; turn < held_chunks; ++turn) {
      raw[turn] = fetch<Set>(line, piece(turn));
    }
    TY_UNROLL for (int turn = 0; turn < held_chunks; ++turn) {
      held_[turn] = widen<float, Set>(raw[turn], line.dtype);
    }
  }

  /// Calls visit(values, piece) for each of this thread's pieces.
  template <class Visit>
  TY_DEVICE void each(Visit visit) const {
    TY_UNROLL for (int turn = 0; turn < held_chunks; ++turn) {
      if (piece(turn).count > 0) {
        visit(held_[turn], piece(turn));
      }
    }
    TY_KEEP_LOOP for (std::int64_t turn = held_chunks; piece(turn).count > 0; ++turn) {
      visit(load<float, Set>(line_, piece(turn)), piece(turn));
    }
  }

  /// Combines term(value) over the row with Op, in a fixed order. Every thread must call it, and
  /// gets the same answer.
  template <class Op, class Term>
  [[nodiscard]] TY_DEVICE float fold(float neutral, Term term) const {
    float total = neutral;
    each([&](const Chunk<float>& values, Piece piece) {
      float part = neutral;
      TY_UNROLL for (int at = 0; at < chunk_length; ++at) {
        part = Op::apply(part, Set::is_aligned || at < piece.count ? term(values[at]) : neutral);
      }
      total = Op::apply(total, part);
    });
    const int lanes = static_cast<int>(blockDim.x);
    for (int distance = 1; distance < lanes && distance < warp_lanes; distance *= 2) {
      total = Op::apply(total, __shfl_xor_sync(whole_warp, total, distance));
    }
    if (lanes > warp_lanes) {
      auto& by_warp = ptx::shared<std::array<float, most_row_threads / warp_lanes>>();
      if (threadIdx.x % warp_lanes == 0) {
        by_warp[threadIdx.x / warp_lanes] = total;
      }
      __syncthreads();
      total = neutral;
      TY_KEEP_LOOP for (int warp = 0; warp < lanes / warp_lanes; ++warp) {
        total = Op::apply(total, by_warp[warp]);
      }
      __syncthreads();
    }
    return total;
  }

 private:
  [[nodiscard]] TY_DEVICE Piece piece(std::int64_t turn) const {
    return Piece::at(((turn * blockDim.x) + threadIdx.x) * chunk_length, length_);
  }

  Line line_;
  std::int64_t length_;
  std::array<Chunk<float>, held_chunks> held_;
};

}  // namespace tensoryard::cuda
