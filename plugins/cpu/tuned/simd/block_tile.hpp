// A few rows against a panel of quantized weights: exact integer sums within a group, scaled in
// f32.
//
// Levels are made unsigned by a bias, and that bias times the activations' sum is where a sum
// starts. A tile decodes each line of codes once for all its rows, on ports that the dot products
// leave free, so four rows come close to the peak.
#pragma once

#include "tuned/simd/block_lines.hpp"
#include "tuned/simd/block_records.hpp"

#if TY_BLOCK_ENGINES
HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

/// An arithmetic says how unsigned levels meet activations. Up to `run` quads go into one sum.
/// It takes `lowered` from each level first.
struct InShorts {
  using Code = std::int16_t;
  static constexpr int run = 8;
  static constexpr int lowered = 0;

  HWY_INLINE static Ints dot(Ints sum, Words levels, Words x) {
#if TY_AVX512
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(levels.raw), "v"(x.raw));
#elif TY_NEON_DOT
    const int32x4_t pairs = hn::BitCast(di, levels).raw;
    const int16x8_t both = vreinterpretq_s16_u32(x.raw);
    sum.raw = vmlal_laneq_s16(sum.raw, vmovn_s32(pairs), both, 0);
    sum.raw = vmlal_laneq_s16(sum.raw, vshrn_n_s32(pairs, 16), both, 1);
#else
    sum = hn::Add(sum, Ints{_mm256_madd_epi16(levels.raw, x.raw)});
    asm("" : "+x"(sum.raw));  // or the compiler regroups the additions, and spills the products
#endif
    return sum;
  }
};

/// On AVX2, partial sums have 16 bits, so the larger the levels, the shorter the run. On NEON, both
/// factors are signed, so levels past 127 are lowered by 128.
template <int Run, int Lowered = 0>
struct InBytes {
  using Code = std::int8_t;
  static constexpr int run = Run;
  static constexpr int lowered = Lowered;

#if TY_AVX512
  HWY_INLINE static Ints dot(Ints sum, Words levels, Words x) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(levels.raw), "v"(x.raw));
    return sum;
  }
#elif TY_NEON_DOT
  HWY_INLINE static Ints dot(Ints sum, Words levels, Words x) {
    levels = hn::Xor(levels, hn::Set(du, Lowered * formats::each_byte));
    asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(levels.raw), "w"(x.raw));
    return sum;
  }
#else
  HWY_INLINE static Ints widen(Ints sum) {
    return {_mm256_madd_epi16(sum.raw, _mm256_set1_epi16(1))};
  }
  HWY_INLINE static Ints dot(Ints sum, Words levels, Words x) {
    sum.raw = _mm256_add_epi16(sum.raw, _mm256_maddubs_epi16(levels.raw, x.raw));
    asm("" : "+x"(sum.raw));
    return sum;
  }
#endif
};

template <class Arithmetic, BlockLayout Layout, int Rows>
class BlockTile {
  using Code = typename Arithmetic::Code;
  using Lines = BlockLines<Layout>;
  using Totals = std::array<Pair, Rows>;

 public:
  static void run(const TileWork& work) {
    Totals totals;
    unrolled<Rows>([&](auto row) TY_LAMBDA { totals[row] = both(splat(0)); });
    const auto* records = reinterpret_cast<const Record<Code>*>(work.records);
    Prefetch prefetch = work.prefetch;
    const std::uint64_t steps = work.blocks * Layout.steps();
#pragma GCC unroll 1
    for (std::uint64_t step = 0; step != steps; ++step, records += Rows) {
      prefetch.step();
      const std::byte* const block = work.panel + (step / Lines::steps * Lines::block_bytes);
      unrolled<groups_per_step>([&](auto part) TY_LAMBDA {
        if constexpr (TY_AVX2 && Rows > 1) {
          asm("" : "+m"(totals));  // keeps them out of the registers
        }
        add_group<part>(block, static_cast<int>(step % Lines::steps), records, totals);
      });
      // Within a span, the totals count in its factor.
      if (Record<Code>::has_spans && (step + 1) % span_steps == 0 && step + 1 != steps) {
        apply_factors(records, totals);
      }
    }
    if (Record<Code>::has_spans && steps != 0) {
      apply_factors(records - (Rows * (((steps - 1) % span_steps) + 1)), totals);
    }
    unrolled<Rows>([&](auto row) TY_LAMBDA { finish_row(work, row, totals[row]); });
  }

 private:
  static constexpr int groups_per_step = step_length / Layout.group;
  static constexpr int quads_per_group = Layout.group / 4;
  static constexpr int run_length = std::min(Arithmetic::run, quads_per_group);
  /// Whether partial sums are narrow, and so cannot start from the bias.
  static constexpr bool widens = TY_AVX2 && sizeof(Code) == 1;
  /// With few rows, products take turns at several sets of sums, to keep more in flight.
  static constexpr int sets =
      widens ? 1 : std::max(TY_AVX512 && Layout.group == 32 && Rows <= 4 ? 2 : 1, 4 / Rows);
  using Sums = std::array<std::array<Ints, 2>, std::size_t{sets} * Rows>;

  HWY_INLINE static void apply_factors(const Record<Code>* records, Totals& totals) {
    unrolled<Rows>([&](auto row)
                       TY_LAMBDA { totals[row] = totals[row] * both(splat(records[row].factor)); });
  }

  template <int Set>
  HWY_INLINE static void meet(Sums& sums, Words a, Words b, const Record<Code>* records, int at) {
    unrolled<Rows>([&](auto row) TY_LAMBDA {
      const Words x = hn::Set(du, sdk::load<std::uint32_t>(&records[row].codes[at]));
      auto& [left, right] = sums[(Set % sets * Rows) + row];
      left = Arithmetic::dot(left, a, x);
      right = Arithmetic::dot(right, b, x);
    });
  }

  template <int First>
  HWY_INLINE static void add_run(const std::byte* lines, const Record<Code>* records, Sums& sums) {
    unrolled<run_length>([&](auto index) TY_LAMBDA {
      constexpr int quad = First + index;
      const std::byte* const right = lines + vector_bytes;
      if constexpr (sizeof(Code) == 1) {
        meet<index>(sums, Lines::template quad<quad>(lines), Lines::template quad<quad>(right),
                    records, 4 * quad);
      } else {
        meet<2 * index>(sums, Lines::template shorts<quad, 0>(lines),
                        Lines::template shorts<quad, 0>(right), records, 4 * quad);
        meet<(2 * index) + 1>(sums, Lines::template shorts<quad, 1>(lines),
                              Lines::template shorts<quad, 1>(right), records, (4 * quad) + 2);
      }
    });
  }

  template <int Part>
  HWY_INLINE static void sum_group(const std::byte* lines, const Record<Code>* records,
                                   Sums& sums) {
    unrolled<sets * Rows>([&](auto at) TY_LAMBDA {
      const Record<Code>& record = records[at % Rows];
      const std::int32_t start = Layout.has_offsets() ? record.zero() : record.sums[Part];
      sums[at][0] = sums[at][1] = hn::Set(di, at < Rows ? start : 0);
    });
    if constexpr (widens) {
      unrolled<quads_per_group / run_length>([&](auto index) TY_LAMBDA {
        Sums partial;
        unrolled<Rows>([&](auto row) TY_LAMBDA { partial[row] = {hn::Zero(di), hn::Zero(di)}; });
        add_run<(Part * quads_per_group) + (index * run_length)>(lines, records, partial);
        unrolled<2 * Rows>([&](auto at) TY_LAMBDA {
          sums[at / 2][at % 2] =
              hn::Add(sums[at / 2][at % 2], Arithmetic::widen(partial[at / 2][at % 2]));
        });
      });
    } else {
      add_run<Part * quads_per_group>(lines, records, sums);
    }
  }

  template <int Part>
  HWY_INLINE static void add_group(const std::byte* block, int step, const Record<Code>* records,
                                   Totals& totals) {
    const int group = (step * groups_per_step) + Part;
    Sums sums;
    sum_group<Part>(Lines::codes(block, step), records, sums);
    const Pair scales = Lines::scales(block, group);
    const Pair addends = Layout.has_offsets() ? Lines::addends(block, group) : scales;
    unrolled<Rows>([&](auto row) TY_LAMBDA {
      auto [left, right] = sums[row];
      unrolled<sets - 1>([&](auto set) TY_LAMBDA {
        left = hn::Add(left, sums[((set + 1) * Rows) + row][0]);
        right = hn::Add(right, sums[((set + 1) * Rows) + row][1]);
      });
      totals[row] = records[row].add_scaled(left, right, scales, totals[row]);
      if constexpr (Layout.has_offsets()) {
        totals[row] = mul_add(addends, both(splat(sdk::bits_as<float>(records[row].sums[Part]))),
                              totals[row]);
      }
    });
  }
};

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
#endif
