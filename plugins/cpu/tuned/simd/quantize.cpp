// The SDK's quantizer, inlined here so that it vectorizes for this instruction set, on all threads.
#include <atomic>
#include <tensoryard/formats/quantize.hpp>

#include "tuned/simd/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

HWY_FLATTEN HWY_NOINLINE bool encode(Dtype dtype, const float* values, const float* importance,
                                     int64_t count, std::byte* blocks) {
  return formats::quantize(dtype, values, importance, count, blocks);
}

const float* floats_of(Stage& stage, int64_t origin, int64_t first, int64_t count) {
  return reinterpret_cast<const float*>(stage.read(origin, first, count).data);
}

void quantize(const Call& call) {
  const View x = call.operand(0);
  const View importance = call.operand(1);
  const View out = call.result();
  const auto rows = sdk::walk(x.without_last(), importance, out);
  const int64_t pieces = sdk::ceil_div(x.extent(-1), Stage::capacity);
  std::atomic<int64_t> first_bad_row = INT64_MAX;
  call.parallel_ranges(rows.count() * pieces, 16, [&](int64_t first, int64_t end, int /*worker*/) {
    Stage values;
    Stage weights;
    values.open(x, x.stride(-1), f32, convert);
    weights.open(importance, importance ? importance.stride(-1) : 1, f32, convert);
    for (int64_t piece = first; piece < end; ++piece) {
      const int64_t row = piece / pieces;
      const int64_t column = piece % pieces * Stage::capacity;
      const int64_t count = std::min(Stage::capacity, x.extent(-1) - column);
      const auto at = rows[row];
      if (!encode(out.dtype(), floats_of(values, at[0], column, count),
                  floats_of(weights, at[1], column, count), count, out.at(at[2] + column))) {
        for (int64_t known = first_bad_row;
             row < known && !first_bad_row.compare_exchange_weak(known, row);) {
        }
      }
    }
  });
  if (first_bad_row != INT64_MAX) {
    throw sdk::unquantizable(first_bad_row);
  }
}

}  // namespace

void add_quantize(sdk::Kernels& kernels) {
  const sdk::Rule rows = sdk::any_float.with(TY_UNIT_STRIDE);
  kernels.add({.op = "quantize",
               .operands = {rows, rows},
               .result = sdk::quantizable.with(TY_UNIT_STRIDE),
               .run = quantize});
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
