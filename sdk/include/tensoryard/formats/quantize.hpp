// Floats into the blocks of any format that has a quantizer.
#pragma once

#include <tensoryard/dtype.hpp>
#include <tensoryard/formats/fit.hpp>

namespace tensoryard::formats {

/// Whether a format's blocks quantize themselves, by a fixed rule that has no use for importance.
template <class Block>
concept HasRule = requires(Block block, const float* values) { block.quantize(values); };

/// Quantizes `count` values, which are whole blocks of a format that `quantizes`. `importance` is
/// null, or has a weight for each value. Returns false if a value is not finite or too large for
/// the format's scales, or if a weight is negative or not finite.
inline bool quantize(Dtype dtype, const float* values, const float* importance, std::int64_t count,
                     void* blocks) {
  bool held = true;
  const Format* fitted = nullptr;
  visit_format(dtype, [&]<class Block>() {
    if constexpr (HasRule<Block>) {
      for (std::int64_t block = 0; block < count / Block::format.length; ++block) {
        held &=
            static_cast<Block*>(blocks)[block].quantize(values + (block * Block::format.length));
      }
    } else {
      fitted = &Block::format;
    }
  });
  if (fitted == nullptr) {
    return held && std::all_of(importance, importance + (importance != nullptr ? count : 0),
                               [](float weight) { return weight >= 0 && weight < INFINITY; });
  }
  Fit fit(*fitted);
  const std::int64_t batch = std::int64_t{fit_lanes} * fitted->group;
  for (std::int64_t first = 0; first < count; first += batch) {
    const std::int64_t length = std::min(batch, count - first);
    std::array<std::array<float, std::size_t{fit_lanes} * 32>, 2> padded;
    const auto whole_batch = [&](const float* all, int which) -> const float* {
      if (all == nullptr || length == batch) {
        return all != nullptr ? all + first : nullptr;
      }
      std::fill(std::copy_n(all + first, length, padded[which].begin()), padded[which].end(), 0.0F);
      return padded[which].data();
    };
    // The CPU's own prefetcher rests while a batch is fitted.
    for (std::int64_t line = 0; line < batch; line += 16) {
      __builtin_prefetch(values + first + batch + line, 0, 2);
    }
    if (!fit.run(whole_batch(values, 0), whole_batch(importance, 1))) {
      return false;
    }
    visit_format(dtype, [&]<class Block>() {
      if constexpr (constexpr Format format = Block::format; format.quantizes && !HasRule<Block>) {
        for (int index = 0; index < length / format.length; ++index) {
          Block block{};
          for (int group = 0; group < format.groups(); ++group) {
            assemble(block, group, fit.group<format.group>((index * format.groups()) + group));
          }
          static_cast<Block*>(blocks)[(first / format.length) + index] = block;
        }
      }
    });
  }
  return true;
}

}  // namespace tensoryard::formats
