// fill and arange.
#include <tensoryard/sdk/elementwise.hpp>

#include "device/rows.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

struct Fill {
  Sweep<1> sweep;
  Dense::Raw pattern;
};

__global__ __launch_bounds__(sweep_threads) void repeat(const __grid_constant__ Fill job) {
  job.sweep.each([&](const auto& lines, Piece piece) { put<Dense>(lines[0], piece, job.pattern); });
}

template <class T>
struct Progression {
  Sweep<1> sweep;
  T start, step;
};

template <class T>
__global__ __launch_bounds__(sweep_threads) void count(const __grid_constant__ Progression<T> job) {
  using sdk::elementwise::Add;
  using sdk::elementwise::Mul;
  job.sweep.each([&](const auto& lines, Piece piece) {
    Chunk<T> values;
    TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
      values[at] = Add::apply(job.start, Mul::apply(static_cast<T>(piece.column + at), job.step));
    }
    store<Dense>(lines[0], piece, values);
  });
}

void fill(const sdk::Call& call) { fill_with(call, call.option(0), call.result()); }

void arange(const sdk::Call& call) {
  const Sweep sweep(call, Rows<1>::merged({call.result()}));
  const TyValue& start = call.option(1);
  const TyValue& step = call.option(2);
  if (start.kind == TY_INTEGER && step.kind == TY_INTEGER) {
    launch(call, count<std::int64_t>, sweep.grid(), {sweep, start.integer, step.integer});
  } else {
    launch(call, count<double>, sweep.grid(), {sweep, start.real, step.real});
  }
}

}  // namespace

void fill_with(const sdk::Call& call, const TyValue& value, sdk::View target) {
  Fill job{Sweep(call, Rows<1>::merged({target}))};
  sdk::visit_dense(target.dtype(), [&]<class T>() {
    Chunk<T> chunk;
    chunk.fill(value.kind == TY_INTEGER ? sdk::convert<T>(value.integer)
                                        : sdk::convert<T>(value.real));
    sdk::store(job.pattern.data(), chunk);
  });
  launch(call, repeat, job.sweep.grid(), job);
}

void add_generators(sdk::Kernels& kernels) {
  kernels.add({.op = "fill", .result = sdk::any_dense, .options = "value", .run = fill});
  kernels.add(
      {.op = "arange", .result = sdk::any_dense, .options = "stop start step", .run = arange});
}

}  // namespace tensoryard::cuda
