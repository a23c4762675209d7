// rope and rotate.
#include <tensoryard/sdk/attention.hpp>

#include "device/rows.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

using Positions = Integers::With<Bfloat16, Float16, float>;

struct Rotation {
  /// The first and the second elements of the result's pairs, those of x, and then either
  /// positions and any frequencies, or cosines and sines.
  Sweep<6> sweep;
  double ratio, log2_ratio;  ///< of one pair's frequency to that of the one before
};

template <bool IsRope>
__global__ __launch_bounds__(sweep_threads, 1) void turn(const __grid_constant__ Rotation job) {
  job.sweep.each([&](const std::array<Line, 6>& lines, Piece piece) {
    const auto& [first, second, x_first, x_second, a, b] = lines;
    const Chunk<float> x = load<float, Floats>(x_first, piece);
    const Chunk<float> y = load<float, Floats>(x_second, piece);
    Chunk<float> cos{};
    Chunk<float> sin = b ? load<float, Floats>(b, piece) : Chunk<float>{};
    if constexpr (IsRope) {
      const double turns = read<double, Positions>(a, 0) * sdk::turns_in_radian;
      double frequency = exp2(static_cast<double>(piece.column) * job.log2_ratio);
      TY_UNROLLED for (int at = 0; at < chunk_length; ++at, frequency *= job.ratio) {
        // Within [-pi, pi], the GPU's own instructions are right to 2^-21.
        const float angle = sdk::angle_of(turns * (b ? sin[at] : frequency));
        sin[at] = __sinf(angle);
        cos[at] = __cosf(angle);
      }
    } else {
      cos = load<float, Floats>(a, piece);
    }
    Chunk<float> turned_x;
    Chunk<float> turned_y;
    TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
      turned_x[at] = (x[at] * cos[at]) - (y[at] * sin[at]);
      turned_y[at] = (y[at] * cos[at]) + (x[at] * sin[at]);
    }
    store<Floats>(first, piece, turned_x);
    store<Floats>(second, piece, turned_y);
  });
}

template <bool IsRope>
void run(const sdk::Call& call) {
  const auto views = sdk::Turning::of(call, IsRope);
  const Sweep sweep(call, Rows<6>::along_last(views.all()));
  const double ratio = IsRope ? sdk::frequency_ratio(call) : 1;
  launch(call, turn<IsRope>, sweep.grid(), {sweep, ratio, std::log2(ratio)});
}

}  // namespace

void add_rotation(sdk::Kernels& kernels) { sdk::add_rotation_rows(kernels, run<true>, run<false>); }

}  // namespace tensoryard::cuda
