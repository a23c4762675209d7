// Activations for quantized weights: 16-bit integers (accurate) or 8-bit ones (fast), with a scale
// for each step of 32.
//
// On AVX-512 that scale is a power of two, which `vscalefps` applies without taking a turn from the
// dot products on AMD's CPUs. Eight bits cannot spare the one that this may waste, so their scales
// also have a factor for each span of four steps, which makes the largest step fit exactly.
#pragma once

#include "tuned/simd/tiles.hpp"

#if TY_BLOCK_ENGINES
HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

inline constexpr int span_steps = 4;

template <class Code>
struct Record {
  static constexpr bool has_spans = TY_AVX512 && sizeof(Code) == 1;

  /// 16-bit codes lie in the order 0, 2, 1, 3 within each four, to meet even and odd bytes.
  std::array<Code, step_length> codes;
  float scale;   ///< on AVX-512, its exponent; NaN if a value is not finite
  float factor;  ///< in [1, 2); 1 without spans
  /// For each group: with offsets, the step's scale times the sum of its codes, as a float;
  /// without, where the sum of products starts.
  std::array<std::int32_t, 2> sums;

  /// Multiplies by the step's scale.
  [[nodiscard]] HWY_INLINE Pair scaled(Pair values) const {
#if TY_AVX512
    const __m512 exponent = splat(scale).raw;
    return {{_mm512_maskz_scalef_ps(-1, values.a.raw, exponent)},
            {_mm512_maskz_scalef_ps(-1, values.b.raw, exponent)}};
#else
    return values * both(splat(scale));
#endif
  }
};

template <class Code, int Group, bool HasOffsets>
class Staging {
 public:
  HWY_NOINLINE static void stage(const float* values, int64_t steps, std::byte* records,
                                 int64_t stride, int level_bias) {
    for (int64_t first = 0; first < steps; first += span_steps) {
      const int64_t count = std::min<int64_t>(span_steps, steps - first);
      std::array<std::int32_t, span_steps> peaks{};
      for (int64_t step = 0; step < count; ++step) {
        peaks[step] = peak_of(values + ((first + step) * step_length));
      }
      const std::int32_t top = std::ranges::max(peaks);
      for (int64_t step = first; step < first + count; ++step) {
        auto& record = *reinterpret_cast<Record<Code>*>(records + (step * stride));
        const std::int32_t peak = peaks[step - first];
        const float scale = choose_scales(peak, top, record);
        if (top >= 0x7f800000) {
          record = {.scale = NAN};
        } else {
          round(values + (step * step_length), scale, level_bias, record);
        }
      }
    }
  }

 private:
  static constexpr int vectors = step_length / lanes;
  static constexpr int per_group = Group / lanes;

  /// The largest size as bits, which order magnitudes and put NaN above them all.
  HWY_INLINE static std::int32_t peak_of(const float* values) {
    Ints sizes = hn::Zero(di);
    unrolled<vectors>([&](auto at) TY_LAMBDA {
      sizes = hn::Max(sizes, hn::BitCast(di, hn::Abs(load(df, values + (at * lanes)))));
    });
    return hn::GetLane(hn::MaxOfLanes(di, sizes));
  }

  /// Sets the record's scales, and gives the step's. Their product is never subnormal, so that its
  /// inverse is finite.
  HWY_INLINE static float choose_scales(std::int32_t peak, std::int32_t top, Record<Code>& record) {
    const auto fitting = [](std::int32_t size) {
      return std::max(sdk::bits_as<float>(size) / 127, 0x1p-126F);
    };
    record.factor = 1;
    int exponent = (peak >> 23) - 14;
    if constexpr (Record<Code>::has_spans) {
      const auto widest = sdk::bits_as<std::int32_t>(fitting(top));
      record.factor = sdk::bits_as<float>((widest & 0x007fffff) | 0x3f800000);
      exponent = (widest >> 23) - ((top - peak) >> 23);
    } else if constexpr (sizeof(Code) == 1) {
      return record.scale = fitting(peak);
    }
    exponent = std::max(1, exponent);
    const auto scale = sdk::bits_as<float>(exponent << 23);
    record.scale = TY_AVX512 ? static_cast<float>(exponent - 127) : scale;
    return scale;
  }

  HWY_INLINE static void round(const float* values, float scale, int level_bias,
                               Record<Code>& record) {
    const Floats inverse = splat(1 / (scale * record.factor));
    unrolled<vectors / per_group>([&](auto group) TY_LAMBDA {
      Ints total = hn::Zero(di);
      unrolled<per_group>([&](auto part) TY_LAMBDA {
        constexpr int at = ((group * per_group) + part) * lanes;
        Ints codes = hn::NearestInt(hn::Mul(load(df, values + at), inverse));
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
      record.sums[group] = HasOffsets ? sdk::bits_as<std::int32_t>(scale * static_cast<float>(sum))
                                      : -level_bias * sum;
    });
  }
};

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
#endif
