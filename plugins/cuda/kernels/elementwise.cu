// The elementwise ops. One kernel serves all of them for integers: it works in 64 bits, and keeps
// the low ones.
#include <tensoryard/sdk/elementwise_rows.hpp>

#include "device/map.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

using namespace sdk::elementwise;

__global__ __launch_bounds__(sweep_threads) void map_integers(
    const __grid_constant__ Map<std::int64_t, 3> job) {
  job.sweep.each([&](const auto& lines, Piece piece) {
    std::array<Chunk<std::int64_t>, 3> operands;
    TY_UNROLLED for (int index = 0; index < 3; ++index) {
      operands[index] = lines[index + 1] ? load<std::int64_t, Integers>(lines[index + 1], piece)
                                         : repeated(job.scalars[index]);
    }
    Chunk<std::int64_t> values{};
    All::each([&]<class Op>() {
      if constexpr (Op::kind != Kind::real) {
        if (job.formula == All::index_of<Op>()) {
          values = apply_each<Op>(operands.data());
        }
      }
    });
    Integers::Raw raw{};
    Integers::with(lines[0].dtype, [&]<class T>() {
      TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
        const std::int64_t value = std::is_same_v<T, Bool> ? values[at] != 0 : values[at];
        stored::set<T>(raw, at, static_cast<stored::Bits<T>>(value));
      }
    });
    put<Integers>(lines[0], piece, raw);
  });
}

template <class Op>
void run_integers(const sdk::Call& call) {
  launch_map(call, map_integers, All::index_of<Op>());
}

}  // namespace

void add_elementwise(sdk::Kernels& kernels) {
  All::each(
      [&]<class Op>() { add_rows(kernels, formula_of<Op>, run_floats<Op>, run_integers<Op>); });
}

}  // namespace tensoryard::cuda
