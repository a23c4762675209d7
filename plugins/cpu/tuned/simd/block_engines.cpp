// Engines for quantized weights: exact integer sums within a group, scaled in f32.
//
// Activations become 16-bit integers (accurate) or 8-bit ones (fast), with a scale for each step of
// 32. Codes stay unsigned: their zero point, times the activations' sum, is where a sum starts.
// A tile decodes each line of codes once for all its rows. Its integer sums fill the registers, and
// its f32 sums, which change once a group, stay in memory.
#include "tuned/simd/widening.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

#if TY_X86_VECTORS
namespace {

constexpr int tile_rows = 4;
constexpr hn::Repartition<std::int16_t, decltype(df)> shorts_tag;

template <class Code>
struct Record {
  /// 16-bit codes lie in the order 0, 2, 1, 3 within each four, to meet even and odd bytes.
  std::array<Code, step_length> codes;
  float scale;
  /// For each group: with offsets, scale times the sum of its codes as a float; without, the sum's
  /// start.
  std::array<std::int32_t, 2> sums;
};

template <class Code, int Group, bool HasOffsets>
HWY_NOINLINE void stage(const float* values, int64_t steps, std::byte* records, int64_t stride,
                        int level_bias) {
  constexpr int vectors = step_length / lanes;
  constexpr int per_group = Group / lanes;
  for (int64_t step = 0; step < steps; ++step, values += step_length) {
    auto& record = *reinterpret_cast<Record<Code>*>(records + (step * stride));
    Ints sizes = hn::Zero(di);  // as bits, which order magnitudes and put NaN above them all
    unrolled<vectors>([&](auto at) TY_LAMBDA {
      sizes = hn::Max(sizes, hn::BitCast(di, hn::Abs(load(df, values + (at * lanes)))));
    });
    const std::int32_t peak = hn::GetLane(hn::MaxOfLanes(di, sizes));
    // Never subnormal, so that its inverse is finite.
    const float scale = sizeof(Code) == 2
                            ? sdk::bits_as<float>(std::max(1, (peak >> 23) - 14) << 23)
                            : std::max(sdk::bits_as<float>(peak) / 127, 0x1p-126F);
    const bool is_finite = peak < 0x7f800000;
    record.scale = is_finite ? scale : NAN;
    const Floats inverse = splat(1 / scale);
    unrolled<vectors / per_group>([&](auto group) TY_LAMBDA {
      Ints total = hn::Zero(di);
      unrolled<per_group>([&](auto part) TY_LAMBDA {
        constexpr int at = ((group * per_group) + part) * lanes;
        Ints codes = hn::NearestInt(is_finite ? hn::Mul(load(df, values + at), inverse) : splat(0));
        codes = hn::Min(codes, hn::Set(di, std::numeric_limits<Code>::max()));
        total = hn::Add(total, codes);
        if constexpr (sizeof(Code) == 2) {
          alignas(16) static constexpr std::array<std::int32_t, 4> order{0x03020100, 0x0b0a0908,
                                                                         0x07060504, 0x0f0e0d0c};
          codes = hn::TableLookupBytes(codes, hn::LoadDup128(di, order.data()));
        }
        const hn::Rebind<Code, decltype(di)> narrow;
        store(hn::DemoteTo(narrow, codes), narrow, &record.codes[at]);
      });
      const std::int32_t sum = hn::GetLane(hn::SumOfLanes(di, total));
      record.sums[group] = HasOffsets
                               ? sdk::bits_as<std::int32_t>(record.scale * static_cast<float>(sum))
                               : -level_bias * sum;
    });
  }
}

/// Adds to each lane the products of its unsigned codes with the activations in `x`.
template <class Code>
HWY_INLINE void dot(Ints& sum, Words codes, Words x) {
#if TY_AVX512

  if constexpr (sizeof(Code) == 2) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(codes.raw), "v"(x.raw));
  } else {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(codes.raw), "v"(x.raw));
  }
#else
  sum = hn::Add(sum, Ints{_mm256_madd_epi16(codes.raw, x.raw)});
  asm("" : "+x"(sum.raw));  // or the compiler regroups the additions, and spills the products
#endif
}

template <class Code, BlockLayout Layout>
struct Tiles {
  using Lines = BlockLines<Layout>;
  static constexpr int steps = Layout.steps();
  static constexpr int groups_per_step = step_length / Layout.group;
  static constexpr int quads_per_group = Layout.group / 4;

  template <int Rows>
  struct Tile {
    // With few rows, alternate products go to a second set of sums, to keep more in flight.
    static constexpr int sets = Rows <= 2 ? 2 : 1;
    using Sums = std::array<std::array<Ints, 2>, std::size_t{sets} * Rows>;

    template <int Set>
    HWY_INLINE static void meet(Sums& sums, Words a, Words b, const Record<Code>* records, int at) {
      unrolled<Rows>([&](auto row) TY_LAMBDA {
        const Words x = hn::Set(du, sdk::load<std::uint32_t>(&records[row].codes[at]));
        dot<Code>(sums[(Set % sets * Rows) + row][0], a, x);
        dot<Code>(sums[(Set % sets * Rows) + row][1], b, x);
      });
    }

    template <int Part>
    HWY_INLINE static void add_group(const std::byte* block, int step, const Record<Code>* records,
                                     std::array<Pair, Rows>& totals) {
      Sums sums;
      unrolled<sets * Rows>([&](auto at) TY_LAMBDA {
        sums[at][0] = sums[at][1] = Layout.has_offsets() || at >= Rows
                                        ? hn::Zero(di)
                                        : hn::Set(di, records[at % Rows].sums[Part]);
      });
      const std::byte* const lines = Lines::codes(block, step);
      unrolled<quads_per_group>([&](auto index) TY_LAMBDA {
        constexpr int in_step = (Part * quads_per_group) + index;
        const Words a = Lines::template quad<in_step>(lines);
        const Words b = Lines::template quad<in_step>(lines + vector_bytes);
        if constexpr (sizeof(Code) == 1) {
          meet<index>(sums, a, b, records, 4 * in_step);
        } else {
          const Words even = hn::Set(du, 0x00ff00ff);
          meet<0>(sums, hn::And(a, even), hn::And(b, even), records, 4 * in_step);
          meet<1>(sums, odd_bytes(a), odd_bytes(b), records, (4 * in_step) + 2);
        }
      });
      const int group = (step * groups_per_step) + Part;
      const Pair scales = Lines::scales(block, group);
      const Pair offsets = Layout.has_offsets() ? Lines::offsets(block, group) : scales;
      unrolled<Rows>([&](auto row) TY_LAMBDA {
        const auto real = [&](int half) TY_LAMBDA {
          return hn::ConvertTo(
              df, sets == 2 ? hn::Add(sums[row][half], sums[((sets - 1) * Rows) + row][half])
                            : sums[row][half]);
        };
        Pair total =
            mul_add({real(0), real(1)}, scales * both(splat(records[row].scale)), totals[row]);
        if constexpr (Layout.has_offsets()) {
          const Floats sum = splat(sdk::bits_as<float>(records[row].sums[Part]));
          total = Layout.offset == formats::Offset::added
                      ? mul_add(offsets, both(sum), total)
                      : Pair{hn::NegMulAdd(offsets.a, sum, total.a),
                             hn::NegMulAdd(offsets.b, sum, total.b)};
        }
        totals[row] = total;
      });
    }

    HWY_INLINE static Words odd_bytes(Words codes) {
      return hn::BitCast(
          du, hn::ShiftRight<8>(hn::BitCast(hn::RebindToUnsigned<decltype(shorts_tag)>(), codes)));
    }

    static void run(const TileWork& work) {
      std::array<Pair, Rows> totals;
      totals.fill(both(splat(0)));
      const auto* records = reinterpret_cast<const Record<Code>*>(work.records);
      Prefetch prefetch = work.prefetch;
      const std::byte* const end = work.panel + (work.blocks * Lines::block_bytes);
      for (const std::byte* block = work.panel; block != end; block += Lines::block_bytes) {
#pragma GCC unroll 1
        for (int step = 0; step < steps; ++step, records += Rows) {
          prefetch.step();
          unrolled<groups_per_step>([&](auto part) TY_LAMBDA {
            if constexpr (Rows > (TY_AVX512 ? 4 : 1)) {
              asm("" : : "r"(totals.data()) : "memory");  // keeps the totals out of the registers
            }
            add_group<part>(block, step, records, totals);
          });
        }
      }
      unrolled<Rows>([&](auto row) TY_LAMBDA { finish_row(work, row, totals[row]); });
    }
  };
};

template <class Code, BlockLayout Layout, int LevelBias>
constexpr Engine engine_for{
    .panel_width = panel_width,
    .block_length = Layout.length,
    .block_bytes = BlockLines<Layout>::block_bytes,
    .record_bytes = sizeof(Record<Code>),
    .tile_rows = tile_rows,
    .stage =
        [](const float* values, int64_t steps, std::byte* records, int64_t stride) {
          stage<Code, Layout.group, Layout.has_offsets()>(values, steps, records, stride,
                                                          LevelBias);
        },
    .tiles = tiles_up_to<Tiles<Code, Layout>::template Tile, tile_rows>(),
#if TY_AVX512
    .widen = [](const std::byte* panel, int64_t blocks,
                std::byte* wide) { Widening<Layout>::widen(panel, blocks, wide, LevelBias); }
#endif
};

template <class Code, class Block>
constexpr Engine packed_engine = [] {
  Engine engine =
      engine_for<Code, BlockLayout::of(Block::format), BlockLayout::level_bias(Block::format)>;
  engine.piece_depth = 4096;
  engine.pack = [](const Slab& slab, std::byte* panel) { pack_blocks(slab, panel_width, panel); };
  engine.extract = [](const std::byte* panel, int column, int64_t blocks, std::byte* plain) {
    extract_blocks(Block::format.dtype, panel, panel_width, column, blocks, plain);
  };
  return engine;
}();

template <class Code, class Block>
constexpr Engine plain_engine = [] {
  Engine engine = engine_for<Code, BlockLayout::bytes_of(Block::format),
                             BlockLayout::level_bias(Block::format)>;
  engine.piece_depth = 512;
  engine.pack = make_byte_panel;
  return engine;
}();

}  // namespace

// Without VNNI, 8-bit products would saturate, so `fast` is as accurate as the default.
const Engine* block_engine(Dtype dtype, bool is_packed, bool is_fast) {
  using FastCode = std::conditional_t<TY_AVX512, std::int8_t, std::int16_t>;
  const Engine* found = nullptr;
  formats::visit_format(dtype, [&]<class Block>() {
    if (!is_packed) {
      found = is_fast ? &plain_engine<FastCode, Block> : &plain_engine<std::int16_t, Block>;
    } else if constexpr (Block::format.reassembles) {
      found = is_fast ? &packed_engine<FastCode, Block> : &packed_engine<std::int16_t, Block>;
    }
  });
  return found;
}

#else

const Engine* block_engine(Dtype /*dtype*/, bool /*is_packed*/, bool /*is_fast*/) {
  return nullptr;
}

#endif

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
