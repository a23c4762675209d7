// The quantizer works on sixteen groups side by side, one in each lane.
//
// Its code is that for one group, inside a loop over lanes. That loop vectorizes without reordering
// a sum, so every instruction set gives the same results.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <tensoryard/sdk/portable.hpp>

namespace tensoryard::formats {

inline constexpr int fit_lanes = 16;
using Lanes = std::array<float, fit_lanes>;
using Words = std::array<std::uint32_t, fit_lanes>;

/// Calls visit(lane) for each lane. No call may read what another writes.
TY_PORTABLE void each_lane(auto visit) {
#pragma GCC ivdep
#pragma GCC unroll 1
  for (int lane = 0; lane < fit_lanes; ++lane) {
    visit(lane);
  }
}

TY_PORTABLE Lanes by_lane(auto value_of) {
  Lanes values;
  each_lane([&](int lane) { values[lane] = value_of(lane); });
  return values;
}

inline float round_within(float value, float low, float high) {
  constexpr float no_fraction = 0x1.8p23F;
  const float raised = value > low ? value : low;
  return ((raised < high ? raised : high) + no_fraction) - no_fraction;
}

inline float inverse(float scale) { return std::abs(scale) >= 0x1p-126F ? 1 / scale : 0; }

/// value = scale * level - offset, and the weighted squared error of that, in each lane.
struct Line {
  Lanes scale{}, offset{}, error{};

  void keep_better(const Line& other) {
    each_lane([&](int lane) {
      const bool is_better = other.error[lane] < error[lane];
      const auto keep = [&](float& mine, float theirs) { mine = is_better ? theirs : +mine; };
      keep(scale[lane], other.scale[lane]);
      keep(offset[lane], other.offset[lane]);
      keep(error[lane], other.error[lane]);
    });
  }
};

}  // namespace tensoryard::formats
