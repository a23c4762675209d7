// The SDK's quantizer, inlined here so that it vectorizes for this instruction set, on all threads.
#include <tensoryard/formats/quantize.hpp>

#include "first_failure.hpp"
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
  const int64_t length = x.extent(-1);
  // f32 is read where it lies, in longer pieces, since each sets the quantizer up again.
  const bool is_staged = x.dtype() != f32 || (importance && importance.dtype() != f32);
  const int64_t piece_length = is_staged ? Stage::capacity : 4 * Stage::capacity;
  const int64_t pieces = sdk::ceil_div(length, piece_length);
  const auto encode_piece = [&](int64_t piece) {
    Stage values;
    Stage weights;
    values.open(x, 1, f32, convert);
    weights.open(importance, 1, f32, convert);
    const int64_t column = piece % pieces * piece_length;
    const int64_t count = std::min(piece_length, length - column);
    const auto at = rows[piece / pieces];
    return encode(out.dtype(), floats_of(values, at[0], column, count),
                  floats_of(weights, at[1], column, count), count, out.at(at[2] + column));
  };
  const int64_t grain = sdk::ceil_div(elements_per_task, std::min(piece_length, length));
  if (const auto piece = first_failure(call, rows.count() * pieces, grain, encode_piece)) {
    throw sdk::unquantizable(*piece / pieces);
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
