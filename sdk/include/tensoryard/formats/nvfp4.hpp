#pragma once

#include <tensoryard/formats/mxfp4.hpp>

namespace tensoryard {

inline constexpr Dtype nvfp4 = formats::gguf_dtype(40);

namespace formats {

/// 4.5 bits a value: 4 groups of 16 floats of 4 bits, each group with an 8-bit float as its unit.
struct NVFP4 {
  static constexpr Format format{.name = "nvfp4",
                                 .dtype = nvfp4,
                                 .length = 64,
                                 .span = 16,
                                 .group = 16,
                                 .code_bits = 4,
                                 .codebook = fp4_levels,
                                 .unit = Unit::half_e4m3};

  std::array<HalfE4M3, 4> units;
  std::array<std::uint8_t, 32> codes;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.units[group]);
    split_nibbles(&block.codes[8 * group], field, 16);
  }
};
static_assert(sizeof(NVFP4) == 36);

}  // namespace formats
}  // namespace tensoryard
