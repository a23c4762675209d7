// Against many rows, a piece of a panel is decoded once, and then serves a whole band of tiles: as
// bytes with f32 scales, or in bf16, where no scales stand between the products.
// Decoding inside the first tile gains nothing: its stores and multiplies use the same ports.
#pragma once

#include "tuned/simd/block_lines.hpp"

#if TY_BLOCK_ENGINES
HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

template <BlockLayout Layout, BlockLayout Bytes>
void widen_to_bytes(const std::byte* block, int64_t blocks, std::byte* wide) {
  using Lines = BlockLines<Layout>;
  constexpr int groups_per_step = step_length / Layout.group;
  const auto put = [&](int64_t line, auto left, auto right) TY_LAMBDA {
    store(hn::BitCast(du, left), du, wide + (line * panel_width));
    store(hn::BitCast(du, right), du, wide + (line * panel_width) + vector_bytes);
  };
  for (; blocks > 0; --blocks, block += Lines::block_bytes) {
#pragma GCC unroll 1
    for (int step = 0; step < Lines::steps; ++step, wide += BlockLines<Bytes>::block_bytes) {
      unrolled<groups_per_step>([&](auto part) TY_LAMBDA {
        const Pair scales = Lines::scales(block, (step * groups_per_step) + part);
        put(Bytes.units(part), scales.a, scales.b);
        if constexpr (Layout.has_offsets()) {
          const Pair addends = Lines::addends(block, (step * groups_per_step) + part);
          put(Bytes.offset_units(part), addends.a, addends.b);
        }
      });
      const std::byte* const lines = Lines::codes(block, step);
      unrolled<step_length / 4>([&](auto quad) TY_LAMBDA {
        put(Bytes.codes(0) + (4 * quad), Lines::template quad<quad>(lines),
            Lines::template quad<quad>(lines + vector_bytes));
      });
    }
  }
}

#if TY_AVX512
template <BlockLayout Layout>
class WideningToBf16 {
 public:
  HWY_NOINLINE static void widen(const std::byte* block, int64_t blocks, std::byte* wide,
                                 int level_bias) {
    const Pair bias = both(splat(static_cast<float>(-level_bias)));
    for (; blocks > 0; --blocks, block += Lines::block_bytes) {
#pragma GCC unroll 1
      for (int step = 0; step < Lines::steps; ++step, wide += step_length / 2 * line_bytes) {
        widen_step(block, step, bias, wide);
      }
    }
  }

 private:
  using Lines = BlockLines<Layout>;
  static constexpr int line_bytes = 2 * vector_bytes;

  /// Two of a quad's codes, from `Byte` on, as bf16 pairs.
  template <int Byte>
  HWY_INLINE static Words pair_of(Words codes, Floats scale, Floats offset) {
    const auto value = [&](int byte) TY_LAMBDA {
      // An odd code is masked where it lies, and its scale makes up for that.
      const Words code =
          hn::And(Byte == 0 ? codes : hn::ShiftRight<16>(codes), hn::Set(du, 255U << (8 * byte)));
      return hn::MulAdd(hn::ConvertTo(df, hn::BitCast(di, code)),
                        byte == 0 ? scale : hn::Mul(scale, splat(0x1p-8F)), offset);
    };
    alignas(64) static constexpr auto order = [] {
      std::array<std::uint16_t, pair_length> indices{};
      for (int at = 0; at < pair_length; ++at) {
        indices[at] = static_cast<std::uint16_t>((at / 2) + (at % 2 * lanes));
      }
      return indices;
    }();
    return {_mm512_permutexvar_epi16(load(du, order.data()).raw,
                                     narrow_for_dot({value(0), value(1)}).raw)};
  }

  HWY_INLINE static void widen_step(const std::byte* block, int step, Pair bias, std::byte* wide) {
    unrolled<step_length / Layout.group>([&](auto part) TY_LAMBDA {
      const int group = (step * (step_length / Layout.group)) + part;
      const Pair scales = Lines::scales(block, group);
      const Pair offsets = Layout.has_offsets() ? Lines::addends(block, group) : scales * bias;
      unrolled<Layout.group / 4>([&](auto in_group) TY_LAMBDA {
        constexpr int quad = (part * Layout.group / 4) + in_group;
        const Words left = Lines::template quad<quad>(Lines::codes(block, step));
        const Words right = Lines::template quad<quad>(Lines::codes(block, step) + vector_bytes);
        unrolled<2>([&](auto half) TY_LAMBDA {
          constexpr int word = (2 * quad) + half;
          store(pair_of<2 * half>(left, scales.a, offsets.a), du, wide + (word * line_bytes));
          store(pair_of<2 * half>(right, scales.b, offsets.b), du,
                wide + (word * line_bytes) + vector_bytes);
        });
      });
    });
  }
};
#endif

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
#endif
