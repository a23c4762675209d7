#pragma once

#include <tensoryard/formats/block.hpp>

namespace tensoryard {

inline constexpr Dtype tq1_0 = formats::gguf_dtype(34);

namespace formats {

/// 1.6875 bits a value: 256 values of -1, 0 or 1, five to a byte, and one scale.
struct TQ10 {
  static constexpr Format format{.name = "tq1_0",
                                 .dtype = tq1_0,
                                 .length = 256,
                                 .group = 32,
                                 .code_bits = 2,
                                 .zero_point = 1,
                                 .reassembles = false,
                                 .quantizes = false};

  std::array<std::uint8_t, 32> codes;  ///< values 0 to 159
  std::array<std::uint8_t, 16> more;   ///< 160 to 239
  std::array<std::uint8_t, 4> last;    ///< the rest, four to a byte
  Float16 unit;

  TY_PORTABLE static void fields(auto& block, int group, auto field) {
    field.unit(block.unit);
    if (group < 5) {
      field.ternary_codes(block.codes.data(), group, 0, 32);
      return;
    }
    field.ternary_codes(block.more.data(), 2 * (group - 5), 0, 16);
    if (group < 7) {
      field.ternary_codes(block.more.data(), (2 * (group - 5)) + 1, 16, 16);
      return;
    }
    TY_UNROLLED for (int digit = 0; digit < 4; ++digit) {
      field.ternary_codes(block.last.data(), digit, 16 + (4 * digit), 4);
    }
  }
};
static_assert(sizeof(TQ10) == 54);

}  // namespace formats
}  // namespace tensoryard
