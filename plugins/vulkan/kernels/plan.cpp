#include "kernels/plan.hpp"

#include <bit>

#include "kernels/blocks.hpp"

namespace tensoryard::vulkan {
namespace {

using Count = std::uint32_t;

Plan vectors(Count rows, Count columns_each, Count teams, Count lanes, bool is_rolled) {
  return {.shader = &shaders::multiply_vectors,
          .threads = teams * lanes,
          .rows = rows,
          .columns = teams * columns_each,
          .constants = {rows, columns_each, teams, lanes, is_rolled ? 1U : 0U}};
}

/// Lavapipe ends a thread's loops after 65,535 turns in all, and this takes up to three for each k.
Plan tiles(Count rows, Count columns, Count rows_each, Count columns_each) {
  return {.shader = &shaders::multiply_tiles,
          .threads = rows / rows_each * (columns / columns_each),
          .rows = rows,
          .columns = columns,
          .constants = {rows, columns, rows_each, columns_each},
          .depth = 8192};
}

/// The rows of w that a GPU's thread takes. Plain blocks need many loads, and are slower with four.
/// NVIDIA's driver 580 has given wrong sums where a thread loads several rows of packed weights
/// that have two levels of scales.
Count own_columns(std::int64_t rows, sdk::View w) {
  if (w.is_packed() && has_two_levels(w.dtype())) {
    return 1;
  }
  return rows > 1 && (w.is_packed() || !is_quantized(w.dtype())) ? 4 : 2;
}

/// A CPU pays most for loads, and for each pipeline that it compiles.
Plan software_plan(std::int64_t rows, sdk::View w) {
  Plan plan = rows <= 32 ? vectors(rows == 1 ? 1 : 4, 4, 1, 8, true) : tiles(32, 64, 8, 8);
  if (is_quantized(w.dtype())) {
    plan.x_dtype = f32;
  }
  return plan;
}

#ifdef TY_VULKAN_MATRICES

/// As multiply_matrices.comp has them.
struct Tiling {
  Count rows, columns, step, down, across, deep;
};

/// Each tiling here fits in these.
constexpr int matrices_shared_bytes = 48 << 10;
constexpr int most_subgroups = 8;

bool suits_matrices(const Features& features, std::int64_t rows, sdk::View w) {
  return features.has_matrices && features.shared_bytes >= matrices_shared_bytes &&
         features.most_threads >= most_subgroups * features.most_subgroup && rows > 4 &&
         w.dtype() != f32;
}

Plan matrices(const Features& features, const Tiling& tiling) {
  return {.shader = &shaders::multiply_matrices,
          .threads = tiling.down * tiling.across * tiling.deep * features.most_subgroup,
          .rows = tiling.rows,
          .columns = tiling.columns,
          .constants = std::bit_cast<decltype(Plan::constants)>(tiling)};
}

/// The tile is the largest of which there are enough to fill a large GPU. In each, a thread loads
/// one run of blocks at a step: see `own_columns`.
Tiling tiling_for(std::int64_t products, std::int64_t rows, std::int64_t columns) {
  const auto fills = [&](std::int64_t tile_rows, std::int64_t tile_columns) {
    return rows > tile_rows / 2 &&
           products * sdk::ceil_div(rows, tile_rows) * sdk::ceil_div(columns, tile_columns) >= 200;
  };
  if (fills(128, 128)) {
    return {128, 128, 64, 2, 4, 1};
  }
  if (fills(64, 64)) {
    return {64, 64, 128, 2, 2, 2};
  }
  return {rows > 16 ? 32U : 16U, 32, 256, 1, 1, 8};
}

#endif

}  // namespace

Plan Plan::of(const Features& features, [[maybe_unused]] std::int64_t products, std::int64_t rows,
              [[maybe_unused]] sdk::View x, sdk::View w) {
  if (features.is_software) {
    return software_plan(rows, w);
  }
#ifdef TY_VULKAN_MATRICES
  if (suits_matrices(features, rows, w)) {
    Plan plan = matrices(features, tiling_for(products, rows, w.extent(-2)));
    if (x.dtype() == f32 && rows > 16) {  // every tile of w reads all of x
      plan.x_dtype = bf16;
    }
    return plan;
  }
#endif
  if (rows <= 12) {
    // Unrolled code takes longer to compile than small weights could repay.
    const bool is_rolled = w.count() < (1 << 20);
    return vectors(rows <= 2 ? rows : 4, own_columns(rows, w), 4, 32, is_rolled);
  }
  return rows > 32 && features.shared_bytes >= (32 << 10) ? tiles(64, 64, 8, 4)
                                                          : tiles(32, 64, 4, 4);
}

}  // namespace tensoryard::vulkan
