#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype iq4_nl = formats::gguf_dtype(20);

namespace formats {

inline constexpr Codebook iq4_levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                     1,    13,   25,  38,  53,  69,  89,  113};

/// 4.5 bits a value: 32 nibbles that index a codebook, and one scale.
struct IQ4NL {
  static constexpr Format format{.name = "iq4_nl",
                                 .dtype = iq4_nl,
                                 .length = 32,
                                 .group = 32,
                                 .code_bits = 4,
                                 .codebook = iq4_levels};

  Float16 unit;
  std::array<std::uint8_t, 16> codes;

  TY_PORTABLE static void fields(auto& block, int /*group*/, auto field) {
    field.unit(block.unit);
    split_nibbles(block.codes.data(), field);
  }
};
static_assert(sizeof(IQ4NL) == 18);

}  // namespace formats
}  // namespace tensoryard
