#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype mxfp4 = formats::gguf_dtype(39);

namespace formats {

/// The E2M1 floats, doubled.
inline constexpr Codebook fp4_levels{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/// 4.25 bits a value: 32 floats of 4 bits, and a power of two.
struct MXFP4 {
  static constexpr Format format{.name = "mxfp4",
                                 .dtype = mxfp4,
                                 .length = 32,
                                 .group = 32,
                                 .code_bits = 4,
                                 .codebook = fp4_levels,
                                 .unit = Unit::half_e8m0};

  HalfE8M0 unit;
  std::array<std::uint8_t, 16> codes;

  TY_PORTABLE static void fields(auto& block, int /*group*/, auto field) {
    field.unit(block.unit);
    split_nibbles(block.codes.data(), field);
  }
};
static_assert(sizeof(MXFP4) == 17);

}  // namespace formats
}  // namespace tensoryard
