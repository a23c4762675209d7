// Against many rows, a piece of a panel is decoded once, and then serves a whole band of tiles: as
// levels of 8 or 16 bits with f32 scales.
#pragma once

#include "tuned/simd/block_lines.hpp"

#if TY_BLOCK_ENGINES
HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

template <BlockLayout Layout, BlockLayout Wide>
void widen_levels(const TileWork& work, std::byte* wide) {
  using Lines = BlockLines<Layout>;
  constexpr int groups_per_step = step_length / Layout.group;
  const auto put = [&](int64_t line, auto left, auto right) TY_LAMBDA {
    store(hn::BitCast(du, left), du, wide + (line * panel_width));
    store(hn::BitCast(du, right), du, wide + (line * panel_width) + vector_bytes);
  };
  const std::byte* block = work.panel;
  for (int64_t blocks = work.blocks; blocks > 0; --blocks, block += Lines::block_bytes) {
#pragma GCC unroll 1
    for (int step = 0; step < Lines::steps; ++step, wide += BlockLines<Wide>::block_bytes) {
      unrolled<groups_per_step>([&](auto part) TY_LAMBDA {
        const Pair scales = Lines::scales(block, (step * groups_per_step) + part);
        put(Wide.units(part), scales.a, scales.b);
        if constexpr (Layout.has_offsets()) {
          const Pair addends = Lines::addends(block, (step * groups_per_step) + part);
          put(Wide.offset_units(part), addends.a, addends.b);
        }
      });
      const std::byte* const lines = Lines::codes(block, step);
      unrolled<step_length / 4>([&](auto quad) TY_LAMBDA {
        const int64_t line = Wide.codes(0) + (quad * Wide.code_bits / 2);
        const std::byte* const right = lines + vector_bytes;
        if constexpr (Wide.code_bits == 8) {
          put(line, Lines::template quad<quad>(lines), Lines::template quad<quad>(right));
        } else {
          put(line, Lines::template shorts<quad, 0>(lines), Lines::template shorts<quad, 0>(right));
          put(line + 4, Lines::template shorts<quad, 1>(lines),
              Lines::template shorts<quad, 1>(right));
        }
      });
    }
  }
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
#endif
