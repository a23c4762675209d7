// Reading a quantized storage, packed or not, one group at a time.
#pragma once

#include <numeric>

#include "device/convert.cuh"
#include "device/panels.cuh"
#include "device/plain_blocks.cuh"

namespace tensoryard::cuda {

/// What a format's codes, or what `look_up` gives for them, exceed their levels by.
template <class Block>
inline constexpr int level_bias = Block::format.has_codebook() ? 128 : Block::format.zero_point;

/// A constant that the compiler cannot see through, and so does not load again for each use.
TY_DEVICE std::uint32_t in_register(std::uint32_t constant) { return constant + threadIdx.z; }

/// The magnitudes of those of eight levels from `first` on that have this sign.
constexpr std::uint64_t magnitudes(const formats::Format& format, int first, int sign) {
  std::uint64_t bytes = 0;
  for (int at = 0; at < 8; ++at) {
    bytes |= std::uint64_t(std::max(sign * format.codebook[first + at], 0)) << (8 * at);
  }
  return bytes;
}

/// `ptx::permute` picks from eight bytes, and gives zero for a magnitude whose selector is past 7.
template <std::uint64_t Table>
TY_DEVICE std::uint32_t pick(std::uint32_t selectors) {
  static_assert((Table & 0x8080808080808080) == 0);
  return Table == 0 ? 0 : ptx::permute(in_register(Table & 0xffffffff), Table >> 32, selectors);
}

/// The biased levels of the four codes in one half of `codes`, a byte each.
template <class Block>
TY_DEVICE std::uint32_t look_up(std::uint32_t codes, int half = 0) {
  const std::uint32_t low = codes >> (16 * half);
  const std::uint32_t high = (codes ^ 0x88888888U) >> (16 * half);
  return 0x80808080U + pick<magnitudes(Block::format, 0, 1)>(low) +
         pick<magnitudes(Block::format, 8, 1)>(high) - pick<magnitudes(Block::format, 0, -1)>(low) -
         pick<magnitudes(Block::format, 8, -1)>(high);
}

/// Byte `index` of a word, less `bias`. It lies in the last places of 2^23 on the way, which is
/// several times faster than the instruction that converts integers.
TY_DEVICE float byte_as_float(std::uint32_t word, int index, float bias) {
  return sdk::bits_as<float>(__byte_perm(in_register(0x4b000000U), word, 0x3004 + index)) -
         (0x1p23F + bias);
}

/// The SDK's `unit_value`, with the GPU's own instruction for f16.
template <formats::Unit Kind>
TY_DEVICE float widen_unit(std::uint32_t bits) {
  return Kind == formats::Unit::f16 ? ptx::widen_f16(bits) : formats::unit_value<Kind>(bits);
}

/// A group, ready to give the same bits as the SDK's `decode`.
template <class Block>
class Decoder {
 public:
  Decoder() = default;
  TY_DEVICE explicit Decoder(const formats::GroupOf<Block>& group)
      : quads_(group.quads),
        scale_(formats::group_scale<Block>(widen_unit<Block::format.unit>(group.unit), group)),
        offset_(formats::group_offset<Block>(ptx::widen_f16(group.offset_unit), group)),
        bias_(static_cast<float>(level_bias<Block> + formats::group_zero_point<Block>(group))) {}

  /// Values 4·index to 4·index + 3.
  [[nodiscard]] TY_DEVICE Vector<float, 4> quad(int index) const {
    std::uint32_t levels = quads_[index];
    if constexpr (Panels<Block>::has_codebook) {
      levels = look_up<Block>(__byte_perm(levels | (levels >> 4), 0, 0x4420));
    }
    Vector<float, 4> values;
    TY_UNROLLED for (int at = 0; at < 4; ++at) {
      const float level = byte_as_float(levels, at, bias_);
      values[at] = Panels<Block>::has_offset_units ? fmaf(scale_, level, -offset_) : scale_ * level;
    }
    return values;
  }

 private:
  decltype(formats::GroupOf<Block>::quads) quads_;
  float scale_, offset_, bias_;
};

struct Weights {
  std::byte* base;
  std::int64_t columns;
  std::int64_t panel_bytes = 0;  ///< 0 if the storage is not packed

  static Weights of(sdk::View view) {
    Weights weights{view.base(), view.storage().columns};
    if (view.is_packed()) {
      formats::visit_format(view.dtype(), [&]<class Block>() {
        weights.panel_bytes = cuda::panel_bytes<Block>(weights.columns);
      });
    }
    return weights;
  }

  [[nodiscard]] TY_DEVICE std::byte* panel(std::int64_t index) const {
    return base + (index * panel_bytes);
  }

  /// The groups that hold the storage's elements number element(0), element(1) and so on. No
  /// branch lies between their loads.
  template <class Block, int Count, bool MayBePacked = Block::format.reassembles, class Element>
  [[nodiscard]] TY_DEVICE std::array<formats::GroupOf<Block>, Count> groups(Element element) const {
    std::array<formats::GroupOf<Block>, Count> all;
    const auto fill = [&](auto group) {
      TY_UNROLLED for (int at = 0; at < Count; ++at) { all[at] = group(element(at)); }
    };
    constexpr int widest = std::gcd(sizeof(Block), 16);
    if (MayBePacked && panel_bytes != 0) {
      fill([&](std::uint64_t at) { return packed_group<Block>(at); });
    } else if (widest == alignof(Block) || reinterpret_cast<std::uintptr_t>(base) % widest == 0) {
      fill([&](std::uint64_t at) { return unpack_plain<Block, widest>(base, at); });
    } else {  // only the app's own memory can be so
      fill([&](std::uint64_t at) { return unpack_plain<Block, alignof(Block)>(base, at); });
    }
    return all;
  }

  /// The groups of the `Length` elements from number `first` on, which is a multiple of that.
  template <class Block, int Length>
  [[nodiscard]] TY_DEVICE auto run(std::uint64_t first) const {
    constexpr int group = Panels<Block>::group;
    return Block::format.reassembles && panel_bytes != 0
               ? packed_run<Block, Length>(first)
               : groups<Block, Length / group, false>([&](int at) { return first + (at * group); });
  }

  template <class Block, int Length>
  [[nodiscard]] TY_DEVICE auto packed_run(std::uint64_t first) const {
    constexpr int count = Length / Panels<Block>::group;
    const std::uint64_t row = first / columns;
    const std::uint64_t column = first % columns;
    const Panels<Block> step(panel(row / panel_rows), column / step_columns);
    std::array<formats::GroupOf<Block>, count> all;
    TY_UNROLLED for (int at = 0; at < count; ++at) {
      all[at] = step.read(row % panel_rows, (column % step_columns / Length * count) + at);
    }
    return all;
  }

  template <class Block>
  [[nodiscard]] TY_DEVICE formats::GroupOf<Block> packed_group(std::uint64_t element) const {
    return packed_run<Block, Panels<Block>::group>(element)[0];
  }
};

}  // namespace tensoryard::cuda
