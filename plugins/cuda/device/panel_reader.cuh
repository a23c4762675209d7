// A warp's way along a panel. Each step is in registers a turn before its use, and on its way to L2
// a few turns before that. The products are bound by instructions as much as by memory, so a turn
// has no branch but its last, and copies no register.
#pragma once

#include "device/step.cuh"

namespace tensoryard::cuda {

template <class Block>
class PanelReader {
  using Packed = Panels<Block>;
  static constexpr unsigned line_bytes = 128;
  static constexpr unsigned lead = 2;  // turns from a prefetch to its load
  /// An even share of a stretch, so that prefetching every step's covers the units too.
  static constexpr unsigned share = Packed::stretch_bytes / Packed::stretch_steps;

 public:
  /// For the steps from `first` to `last`, `stride` at a time. It only prefetches, so it may come
  /// before `ptx::await_turn`, and then keeps memory busy while the kernel before ends.
  TY_DEVICE PanelReader(const std::byte* panel, unsigned first, unsigned last, unsigned stride)
      : panel_(panel), first_(first), last_(last), stride_(stride) {
    ptx::keep(panel_);
    TY_UNROLLED for (unsigned turn = 0; turn < lead; ++turn) { prefetch(first + (turn * stride)); }
  }

  /// Calls visit(step, the next one's index) for each. After the last, that index is any valid one.
  /// `visit` must start with some wait, or the compiler would move the next step's loads past it.
  template <class Visit>
  TY_DEVICE void each(Visit visit) const {
    unsigned index = first_;
    const auto turn = [&](const Step<Block>& step, Step<Block>& next) {
      index += stride_;
      load(std::min(index, last_), next);
      visit(step, std::min(index, last_));
      return index <= last_;
    };
    Step<Block> even;
    Step<Block> odd;
    load(index, even);
    TY_KEEP_LOOP while (turn(even, odd) && turn(odd, even)) {}
  }

 private:
  TY_DEVICE void load(unsigned index, Step<Block>& step) const {
    const unsigned at = Packed::step_in_panel(index);
    Packed::each_piece([&]<int Count>(int first) {
      const unsigned own = at + (4 * Count * threadIdx.x);
      sdk::store(&step.codes_[first],
                 ptx::load_once<4 * Count>(panel_ + own + Packed::word_in_step(0, first)));
    });
    if constexpr (Packed::group_bytes != 0) {
      step.scales_ = ptx::load_once<Packed::step_groups * Packed::group_bytes>(
          panel_ + (at + Packed::scale_in_step(threadIdx.x)));
    }
    step.units_ = ptx::load_once<Packed::step_spans * Packed::span_bytes>(
        panel_ + (Packed::units_in_panel(index) + Packed::unit_in_units(threadIdx.x)));
    prefetch(index + (lead * stride_));
  }

  TY_DEVICE void prefetch(unsigned index) const {
    static_assert(share <= warp_lanes * line_bytes);
    ptx::prefetch(panel_ + ((std::min(index, last_) * share) +
                            std::min(threadIdx.x * line_bytes, share - 1)));
  }

  const std::byte* panel_;
  unsigned first_, last_, stride_;
};

}  // namespace tensoryard::cuda
