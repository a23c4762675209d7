// How the rows for products call the plugin's own kernels.
#pragma once

#include <tensoryard/sdk/call.hpp>

namespace tensoryard::cuda {

/// Neighbouring rows of x that meet the same weights: what one block multiplies.
struct Batch {
  std::int64_t expert, first_row;
  int rows;
};

/// For a kernel whose blocks help themselves to tiles.
struct Queue {
  unsigned batches;  ///< that have rows. They come first.
  unsigned taken;    ///< starts as zero
};

/// The slots of a `moe_linear`, one for each id, sorted by expert. It all lies in device memory.
struct Routes {
  Batch* batches = nullptr;  ///< the spare ones have no rows
  std::int64_t* slots;       ///< for each sorted row, its row in the result
  std::int64_t* starts;      ///< and where it starts in the storage of the call's x
  Queue* queue;
  std::int64_t batch_count;
  int batch_rows;  ///< at most
};

std::int64_t counters_to_sort(std::int64_t slots, std::int64_t experts);
/// Fills `routes`, reports a bad id, and clears its row of the result.
void sort_slots(const sdk::Call& call, const Routes& routes, unsigned* counters);

/// result = x·wᵀ + bias. With routes, x has the sorted rows, and w the experts from `first_expert`
/// on; the rows of the other experts are left as they are.
struct Factors {
  sdk::View x;  ///< its rows are dense, start on 16 bytes, and follow each other
  sdk::View w, bias, result;
  Routes routes;
  std::int64_t first_expert = 0;

  /// That a batch should have room for.
  [[nodiscard]] std::int64_t wanted_rows() const {
    return routes.batches != nullptr ? routes.batch_rows : x.extent(0);
  }
};

using Multiply = void (*)(const sdk::Call& call, const Factors& factors);

inline constexpr int dots_rows = 4;
inline constexpr int groups_rows = 2;
inline constexpr int tiles_rows = 128;
inline constexpr int boxes_rows = 128;
inline constexpr int boxes_outputs = 256;
/// Kernels keep places within a panel, and within a batch of x, in 32 bits.
inline constexpr std::int64_t longest_panel = 1 << 26;

/// f32 by any view of dense floats.
void multiply_dots(const sdk::Call& call, const Factors& factors);
/// bf16 or f16 by experts of the same, whose rows are like those of x, in batches of up to 64.
void multiply_dense(const sdk::Call& call, const Factors& factors);
/// The same on sm_90a, where all the experts' rows are evenly spaced.
void multiply_boxes(const sdk::Call& call, const Factors& factors);
/// bf16 by rows of whole blocks.
void multiply_groups(const sdk::Call& call, const Factors& factors);
// bf16 by whole, neighbouring rows of packed weights, in batches of 8 or 16; and of up to 128.
void multiply_panels(const sdk::Call& call, const Factors& factors);
void multiply_tiles(const sdk::Call& call, const Factors& factors);

}  // namespace tensoryard::cuda
