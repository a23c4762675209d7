// Quantized panels decoded to bf16, where no scales stand between the products.
//
// By itself, that waits for its stores to reach the second cache, and leaves the multipliers idle.
// So the first tile runs inside it, which hides the stores and most of the decoding. That tile
// stays a step behind: products that waited for their own line would fill the CPU's queues.
#pragma once

#include "tuned/simd/block_lines.hpp"

#if TY_AVX512
HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

/// Leaves half of the registers for decoding.
inline constexpr int leading_rows = 8;

template <BlockLayout Layout>
class WideningToBf16 {
 public:
  HWY_NOINLINE static void alone(const std::byte* panel, std::uint64_t steps, std::byte* wide,
                                 int level_bias) {
#pragma GCC unroll 1
    for (std::uint64_t step = 0; step != steps; ++step, wide += step_bytes) {
      widen_step(panel, step, wide, level_bias, [](int /*line*/) {});
    }
  }

  HWY_NOINLINE static void with_tile(const TileWork& work, std::byte* wide, int level_bias) {
    alone(work.panel, 1, wide, level_bias);
    std::array<Pair, leading_rows> sums;
    unrolled<leading_rows>([&](auto row) TY_LAMBDA { sums[row] = both(splat(0)); });
    const std::byte* records = work.records;
    const auto multiply = [&](int64_t line) TY_LAMBDA {
      const Words a = load(du, wide + (line * line_bytes));
      const Words b = load(du, wide + (line * line_bytes) + vector_bytes);
      unrolled<leading_rows>([&](auto row) TY_LAMBDA {
        add_bf16_products(sums[row], a, b, records + (row * record_bytes) + (4 * line));
      });
    };
    Prefetch prefetch = work.prefetch;
    prefetch.step();
    const std::byte* const panel = work.panel;
    const std::uint64_t steps = work.blocks * Layout.steps();
#pragma GCC unroll 1
    for (std::uint64_t step = 1; step != steps;
         ++step, wide += step_bytes, records += leading_rows * record_bytes) {
      prefetch.step();
      widen_step(panel, step, wide + step_bytes, level_bias, multiply);
    }
#pragma GCC unroll 1
    for (int line = 0; line < step_length / 2; ++line) {
      multiply(line);
    }
    unrolled<leading_rows>([&](auto row) TY_LAMBDA { finish_row(work, row, sums[row]); });
  }

 private:
  using Lines = BlockLines<Layout>;
  static constexpr int groups_per_step = step_length / Layout.group;
  static constexpr int line_bytes = 2 * vector_bytes;
  static constexpr int step_bytes = step_length / 2 * line_bytes;
  static constexpr int record_bytes = step_length * sizeof(Bfloat16);

  /// The biased level of one of a step's codes.
  template <int Code>
  HWY_INLINE static Floats level(const std::byte* codes) {
    constexpr int byte = Code % 4;
    if constexpr (Layout.code_bits == 4) {
      alignas(64) static constexpr auto levels = [] {
        std::array<float, 16> all{};
        for (int code = 0; code < 16; ++code) {
          all[code] = static_cast<float>(Layout.has_codebook() ? Layout.codebook[code] : code);
        }
        return all;
      }();
      // A lookup ignores all but the lowest four bits.
      constexpr auto place = Layout.low(Code / 4);
      const Words word = load(du, codes + (place.word * line_bytes));
      return hn::TableLookupLanes(
          load(df, levels.data()),
          hn::IndicesFromVec(df, hn::ShiftRight<(8 * byte) + place.bits.shift>(word)));
    } else {
      return hn::ConvertTo(df,
                           hn::BitCast(di, byte_of<byte>(Lines::template quad<Code / 4>(codes))));
    }
  }

  /// In one instruction.
  template <int Byte>
  HWY_INLINE static Words byte_of(Words quad) {
    if constexpr (Byte == 0) {
      return hn::And(quad, hn::Set(du, 255));
    } else if constexpr (Byte == 3) {
      return hn::ShiftRight<24>(quad);
    } else {
      constexpr std::uint32_t first = 0x80808000 + Byte;
      alignas(16) static constexpr std::array picks{first, first + 4, first + 8, first + 12};
      return hn::TableLookupBytesOr0(quad, hn::LoadDup128(du, picks.data()));
    }
  }

  /// One half of a line: two weights in each lane.
  template <int Line>
  HWY_INLINE static Words weights(const std::byte* codes, Floats scale, Floats offset) {
    alignas(64) static constexpr auto order = [] {
      std::array<std::uint16_t, pair_length> indices{};
      for (int at = 0; at < pair_length; ++at) {
        indices[at] = static_cast<std::uint16_t>((at / 2) + (at % 2 * lanes));
      }
      return indices;
    }();
    const Pair levels{level<2 * Line>(codes), level<(2 * Line) + 1>(codes)};
    return {
        _mm512_permutexvar_epi16(load(du, order.data()).raw,
                                 narrow_for_dot(mul_add(levels, both(scale), both(offset))).raw)};
  }

  /// Calls after(line) as it goes.
  HWY_INLINE static void widen_step(const std::byte* __restrict panel, std::uint64_t step,
                                    std::byte* __restrict wide, int level_bias, auto after) {
    const std::byte* const block = panel + (step / Lines::steps * Lines::block_bytes);
    const int in_block = static_cast<int>(step % Lines::steps);
    const std::byte* const codes = Lines::codes(block, in_block);
    unrolled<groups_per_step>([&](auto part) TY_LAMBDA {
      const int group = (in_block * groups_per_step) + part;
      const Pair scales = Lines::scales(block, group);
      const Pair offsets = Layout.has_offsets()
                               ? Lines::addends(block, group)
                               : scales * both(splat(static_cast<float>(-level_bias)));
      unrolled<Layout.group / 2>([&](auto in_group) TY_LAMBDA {
        constexpr int line = (part * Layout.group / 2) + in_group;
        const Words a = weights<line>(codes, scales.a, offsets.a);
        const Words b = weights<line>(codes + vector_bytes, scales.b, offsets.b);
        store(a, du, wide + (line * line_bytes));
        store(b, du, wide + (line * line_bytes) + vector_bytes);
        after(line);
      });
    });
  }
};

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
#endif
