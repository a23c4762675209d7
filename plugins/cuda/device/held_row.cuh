// A row kept in the registers of the threads along x, so that a kernel can pass over it several
// times for one read of memory. Whatever lies past 16384 elements is read again on each pass.
#pragma once

#include <functional>

#include "device/rows.cuh"

namespace tensoryard::cuda {

inline constexpr int held_chunks = 4;
inline constexpr int most_row_threads = 512;

/// A row takes part of a warp, or a block of whole warps. That depends on its length alone, so
/// its result does not depend on the batch that it is in.
inline Grid held_grid(std::int64_t rows, std::int64_t length) {
  constexpr int shared_block = 4 * warp_lanes;
  const std::int64_t chunks = sdk::ceil_div(length, chunk_length);
  const std::int64_t shares = sdk::ceil_div(chunks, held_chunks);
  const std::int64_t wanted = shares <= warp_lanes
                                  ? static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(shares))
                                  : sdk::round_up(shares, warp_lanes);
  const auto lanes = static_cast<int>(std::min<std::int64_t>(wanted, most_row_threads));
  const int height = lanes <= warp_lanes ? shared_block / lanes : 1;
  return {sdk::ceil_div(rows, height), lanes, height};
}

/// This thread's row, which may be past the last.
TY_DEVICE std::int64_t held_index() {
  return (std::int64_t{blockIdx.x} * blockDim.y) + threadIdx.y;
}

template <class Set, class Change = std::identity>
class HeldRow {
 public:
  /// Threads with no row pass a length of 0: their neighbours' shuffles need them.
  TY_DEVICE HeldRow(const Line& line, std::int64_t length)
      : line_(line),
        length_(length),
        held_length_(static_cast<int>(std::min<std::int64_t>(length, longest_held))) {
    ptx::await_turn();
    TY_UNROLLED for (int turn = 0; turn < held_chunks; ++turn) {
      held_[turn] = fetch<Set>(line, piece(turn));
    }
  }

  /// Calls visit(values, piece) for each of this thread's pieces.
  template <class Visit>
  TY_DEVICE void each(Visit visit) const {
    TY_UNROLLED for (int turn = 0; turn < held_chunks; ++turn) {
      if (piece(turn).count > 0) {
        visit(held(turn), piece(turn));
      }
    }
    TY_KEEP_LOOP for (std::int64_t column = longest_held + (threadIdx.x * chunk_length);
                      column < length_; column += most_row_threads * chunk_length) {
      const Piece far = Piece::at(column, length_);
      visit(changed(load<float, Set>(line_, far), change_), far);
    }
  }

  /// The same row with change(value) for each value, which is worked out once where it is held.
  template <class Other>
  [[nodiscard]] TY_DEVICE HeldRow<Set, Other> with(Other change) const {
    return {*this, change};
  }

  /// Combines term(value) over the row with Op, in a fixed order. Every thread must call it, and
  /// gets the same answer.
  template <class Op, class Term>
  [[nodiscard]] TY_DEVICE float fold(float neutral, Term term) const {
    float total = neutral;
    each([&](const Chunk<float>& values, Piece piece) {
      float part = neutral;
      TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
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
  template <class, class>
  friend class HeldRow;
  static constexpr int longest_held = most_row_threads * held_chunks * chunk_length;

  TY_DEVICE HeldRow(const HeldRow<Set>& row, Change change)
      : line_(row.line_), length_(row.length_), held_length_(row.held_length_), change_(change) {
    TY_UNROLLED for (int turn = 0; turn < held_chunks; ++turn) {
      held_[turn] = sdk::bits_as<Floats::Raw>(changed(row.held(turn), change));
    }
  }

  [[nodiscard]] TY_DEVICE Chunk<float> held(int turn) const {
    return widen<float, Set>(held_[turn],
                             std::is_same_v<Change, std::identity> ? line_.dtype : f32);
  }

  TY_DEVICE static Chunk<float> changed(Chunk<float> values, Change change) {
    TY_UNROLLED for (float& value : values) { value = change(value); }
    return values;
  }

  [[nodiscard]] TY_DEVICE Piece piece(int turn) const {
    const auto column = static_cast<int>(((turn * blockDim.x) + threadIdx.x) * chunk_length);
    return {column, std::clamp(held_length_ - column, 0, int{chunk_length})};
  }

  Line line_;
  std::int64_t length_;
  int held_length_;
  Change change_;
  std::array<Floats::Raw, held_chunks> held_;
};

}  // namespace tensoryard::cuda
