// What `from_codes` does to one group, for the kernels of every backend.
#pragma once

#include <tensoryard/formats/zero_point.hpp>
#include <tensoryard/sdk/failure.hpp>

namespace tensoryard::formats {

using WithZeroPoints = sdk::Types<Q2Z, Q4Z, Q8Z, Q8Z16>;

/// Writes a group into a block that started as zeros. The codes may be signed or unsigned numbers
/// of `bits` bits, whatever their dtype. False if they are neither.
template <class Block>
TY_PORTABLE bool import_group(Block& block, int index,
                              const std::array<std::int64_t, Block::format.group>& codes,
                              float scale, std::int64_t zero_point, int bits) {
  std::int64_t least = zero_point;
  std::int64_t most = codes[0];
  TY_UNROLLED for (const std::int64_t code : codes) {
    least = std::min(least, code);
    most = std::max(most, code);
  }
  const std::int64_t bias = least < 0 ? 1 << (bits - 1) : 0;
  if (least < -bias || most >= (1 << bits) - bias || zero_point >= 256 - bias) {
    return false;
  }
  GroupOf<Block> group{.offset = static_cast<std::uint32_t>(zero_point + bias),
                       .unit = unit_bits<Block::format.unit>(scale)};
  TY_UNROLLED for (int at = 0; at < Block::format.group; ++at) {
    group.quads[at / 4] |= static_cast<std::uint32_t>(codes[at] + bias) << (8 * (at % 4));
  }
  assemble(block, index, group);
  return true;
}

inline sdk::Failure unfit_codes(std::int64_t row, std::int64_t bits) {
  const std::int64_t half = std::int64_t{1} << (bits - 1);
  const auto range = [](std::int64_t least, std::int64_t most) {
    return std::string("[").append(std::to_string(least)) + ", " + std::to_string(most) + "]";
  };
  return {TY_BAD_DATA, "row " + std::to_string(row) + " does not fit in " + std::to_string(bits) +
                           " bits; a group's codes and zero point must be in " +
                           range(-half, half - 1) + " and " + range(-half, 255 - half) +
                           ", or in " + range(0, (2 * half) - 1) + " and " + range(0, 255)};
}

}  // namespace tensoryard::formats
