// `Factors`, as the kernels for products see them.
#pragma once

#include "device/weights.cuh"
#include "kernels/factors.hpp"

namespace tensoryard::cuda {

struct Linear {
  Line x, w, bias, result;  ///< from their first elements; `w` only if it is dense
  Weights weights;
  std::int64_t first_weight;
  std::int64_t x_pitch, weight_pitch, expert_pitch, result_pitch;
  std::int64_t rows, outputs, depth;  ///< M, N and K
  std::int64_t first_expert, experts;
  Routes routes;

  static Linear of(const Factors& factors, int batch_rows) {
    const auto& [x, w, bias, result, routes, first_expert] = factors;
    const auto line = [](sdk::View view) {
      const bool is_dense = view && !is_quantized(view.dtype());
      Line last_axis = is_dense ? Line::of(view, view.stride(-1)) : Line{};
      last_axis.first = is_dense ? view.at(view.offset()) : nullptr;
      return last_axis;
    };
    const bool is_routed = routes.batches != nullptr;
    return {.x = line(x),
            .w = line(w),
            .bias = line(bias),
            .result = line(result),
            .weights = Weights::of(w),
            .first_weight = w.offset(),
            .x_pitch = x.stride(0),
            .weight_pitch = w.stride(-2),
            .expert_pitch = is_routed ? w.stride(0) : 0,
            .result_pitch = result.stride(0),
            .rows = x.extent(0),
            .outputs = w.extent(-2),
            .depth = w.extent(-1),
            .first_expert = first_expert,
            .experts = is_routed ? w.extent(0) : 1,
            .routes = is_routed ? routes
                                : Routes{.batch_count = sdk::ceil_div(x.extent(0), batch_rows),
                                         .batch_rows = batch_rows}};
  }

  // A grid has a block for each batch and each part of the outputs. Neighbours run together, and
  // share through L2: a part's weights; or with routes, where x is the larger, a batch's rows.

  [[nodiscard]] std::int64_t blocks(std::int64_t parts) const { return parts * routes.batch_count; }
  [[nodiscard]] TY_DEVICE std::int64_t part() const { return place()[0]; }

  [[nodiscard]] TY_DEVICE std::array<unsigned, 2> place() const {
    const auto batches = static_cast<unsigned>(routes.batch_count);
    if (routes.batches == nullptr) {
      return {blockIdx.x / batches, blockIdx.x % batches};
    }
    const unsigned parts = gridDim.x / batches;
    return {blockIdx.x % parts, blockIdx.x / parts};
  }

  /// With no rows, the block has nothing to do.
  [[nodiscard]] TY_DEVICE Batch batch() const {
    const unsigned index = place()[1];
    if (routes.batches == nullptr) {
      const std::int64_t first = std::int64_t{index} * routes.batch_rows;
      return {0, first, static_cast<int>(std::min<std::int64_t>(rows - first, routes.batch_rows))};
    }
    ptx::await_turn();
    Batch found = routes.batches[index];
    found.expert -= first_expert;
    return found.expert >= 0 && found.expert < experts ? found : Batch{};
  }

  [[nodiscard]] TY_DEVICE Line result_row(std::int64_t row) const {
    return result.moved((routes.batches != nullptr ? routes.slots[row] : row) * result_pitch);
  }

  TY_DEVICE void finish(const Batch& batch, int row, std::int64_t output, float sum) const {
    if (row < batch.rows && output >= 0 && output < outputs) {
      write<Floats>(result_row(batch.first_row + row), output,
                    bias ? sum + read<float, Floats>(bias, output) : sum);
    }
  }

  /// Adds up what the lanes of a warp hold for some rows and neighbouring outputs, and writes it.
  template <std::size_t Rows, std::size_t Outputs>
  TY_DEVICE void finish(const Batch& batch, std::int64_t first_output,
                        const std::array<std::array<float, Outputs>, Rows>& sums) const {
    float mine = 0;
    TY_UNROLLED for (unsigned at = 0; at < Rows * Outputs; ++at) {
      if (static_cast<int>(at / Outputs) < batch.rows) {
        float total = sums[at / Outputs][at % Outputs];
        TY_UNROLLED for (int distance = 1; distance < warp_lanes; distance *= 2) {
          total += __shfl_xor_sync(whole_warp, total, distance);
        }
        mine = threadIdx.x == at ? total : mine;
      }
    }
    finish(batch, threadIdx.x / Outputs, first_output + (threadIdx.x % Outputs), mine);
  }
};

/// The panels that hold a view of whole rows of packed weights.
struct PanelRange {
  std::int64_t first, count, expert_pitch;
  int rows_before;  ///< the view's first, in the first panel
  unsigned steps;

  static PanelRange of(const Linear& job) {
    const std::int64_t first_row = job.first_weight / job.depth;
    const auto before = static_cast<int>(first_row % panel_rows);
    return {first_row / panel_rows, sdk::ceil_div(before + job.outputs, panel_rows),
            job.expert_pitch / job.depth / panel_rows, before,
            static_cast<unsigned>(sdk::ceil_div(job.depth, step_columns))};
  }

  [[nodiscard]] TY_DEVICE std::int64_t at(const Batch& batch, std::int64_t index) const {
    return first + (batch.expert * expert_pitch) + index;
  }
};

}  // namespace tensoryard::cuda
