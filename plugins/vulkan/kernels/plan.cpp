#include "kernels/plan.hpp"

#include <bit>

namespace tensoryard::vulkan {
namespace {

Plan vectors(std::uint32_t rows, std::uint32_t own_columns, std::uint32_t teams,
             std::uint32_t lanes, bool is_rolled) {
  return {&shaders::multiply_vectors,
          teams * lanes,
          rows,
          teams * own_columns,
          {rows, own_columns, teams, lanes, is_rolled ? 1U : 0U}};
}

/// Lavapipe ends a thread's loops after 65,535 turns in all, and this takes up to three for each k.
Plan tiles(std::uint32_t rows, std::uint32_t columns, std::uint32_t own_rows,
           std::uint32_t own_columns) {
  return {&shaders::multiply_tiles,
          rows / own_rows * (columns / own_columns),
          rows,
          columns,
          {rows, columns, own_rows, own_columns},
          8192};
}

/// A CPU pays most for loads, and for each pipeline that it compiles.
Plan software_plan(std::int64_t rows, sdk::View w) {
  Plan plan = rows == 1   ? vectors(1, 4, 1, 8, true)
              : rows <= 32 ? vectors(4, 4, 1, 8, true)
                          : tiles(32, 64, 8, 8);
  if (is_quantized(w.dtype())) {
    plan.x_dtype = f32;
  }
  return plan;
}

#ifdef TY_VULKAN_MATRICES
struct Grid {
  std::uint32_t down, across, deep;
};

Plan matrices_plan(const Features& features, std::uint32_t rows, std::uint32_t columns,
                   std::uint32_t step, Grid grid, std::uint32_t ahead) {
  return {&shaders::multiply_matrices,
          grid.down * grid.across * grid.deep * features.most_subgroup,
          rows,
          columns,
          {rows, columns, step, grid.down, grid.across, grid.deep, ahead}};
}
#endif

}  // namespace

Plan Plan::of(const Features& features, std::int64_t matrices, std::int64_t rows, sdk::View w) {
  (void)matrices;
  if (features.is_software) {
    return software_plan(rows, w);
  }
#ifdef TY_VULKAN_MATRICES
  if (features.has_matrices && rows > 2 && w.dtype() != f32) {
    return rows <= 16 ? matrices_plan(features, 16, 32, 256, {1, 1, 8}, 2)
                      : matrices_plan(features, 128, 128, 64, {2, 4, 1}, 1);
  }
#endif
  return rows <= 8 ? vectors(std::bit_ceil<std::uint32_t>(std::min(rows, 4L)), 4, 4, 32, false)
                   : tiles(64, 64, 8, 4);
}

}  // namespace tensoryard::vulkan
