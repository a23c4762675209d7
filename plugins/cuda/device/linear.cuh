// What the kernels for a quantized `linear` with few rows are given.
#pragma once

#include "device/weights.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {

struct Linear {
  Activations x;
  Weights weights;
  std::int64_t first_weight, weight_stride;  ///< the view of w, in elements
  std::int64_t outputs, depth;               ///< N and K
  Line bias, result;

  static Linear of(const sdk::Call& call, const Activations& x) {
    const sdk::View w = call.operand(1);
    const sdk::View bias = call.operand(2);
    const Line biases = bias ? Line::of(bias, bias.stride(0)) : Line{};
    Linear job{x,           Weights::of(w), w.offset(), w.stride(0),
               w.extent(0), w.extent(1),    biases,     Line::of(call.result(), 1)};
    job.bias.first = bias ? bias.at(bias.offset()) : nullptr;
    job.result.first = call.result().at(call.result().offset());
    return job;
  }

  /// A row past the last reads as the last, and `finish` drops its sums.
  [[nodiscard]] TY_DEVICE const Bfloat16* row(std::int64_t index) const {
    return x.first + ((index < x.rows ? index : x.rows - 1) * x.pitch);
  }

  TY_DEVICE void finish(std::int64_t row, std::int64_t output, float sum) const {
    if (row < x.rows && output >= 0 && output < outputs) {
      write<Floats>(result, (row * outputs) + output,
                    bias ? sum + read<float, Floats>(bias, output) : sum);
    }
  }
};

}  // namespace tensoryard::cuda
