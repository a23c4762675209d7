// One library's way to run one op on a Vulkan device.
#pragma once

#include <functional>
#include <optional>
#include <tensoryard/tensoryard.hpp>

namespace bench {

namespace ty = tensoryard;

/// `linear(input, weights)`, or `embedding(weights, input)` if the input is ids. Both are on the
/// host. Every call writes the same result, so each waits for the one before it.
struct Problem {
  ty::Tensor input, weights;
  ty::Dtype result;
  std::int64_t copies;  ///< of the weights, used in turn so that they come from memory

  [[nodiscard]] bool is_lookup() const { return ty::is_integer(input.dtype()); }
};

struct Contestant {
  std::function<void(std::int64_t calls)> run;  ///< returns once the device has finished
  std::function<ty::Tensor()> result;
};

/// ggml's Vulkan backend on its first device, with f32 activations and results. Nothing if the
/// benchmark is built without it, or if it has no kernel for the problem.
std::optional<Contestant> ggml_contestant(const Problem& problem);

}  // namespace bench
