// Block formats, as shaders/blocks reads them.
#pragma once

#include <tensoryard/formats/format.hpp>

#include "kernels/job.hpp"

namespace tensoryard::vulkan {

/// The layout that planes.glsl describes.
inline constexpr const char* plane_packing = "vulkan_planes";
inline constexpr const char* no_packing = nullptr;
/// Shaders decode this many values at a time. Every block is a multiple of it.
inline constexpr int run_length = 32;

struct Blocks {
  Address codes, top_codes, factors, units, grid;
  formats::Codebook codebook;

  /// Of a view's whole storage. All zeros for a dense one.
  static Blocks of(const sdk::Call& call, sdk::View view);
};

/// Sets the constants of format.glsl.
Constants with_format(Constants constants, sdk::View view);

/// Whether a block format has factors for each group, or units that several runs share.
bool has_two_levels(Dtype dtype);

/// Of a storage with the plane packing; 0 for one that cannot have it.
std::int64_t packed_bytes(const TyStorage& storage);

}  // namespace tensoryard::vulkan
