// Decoders, and the rows of the ops that only move values.
#include "tuned/simd/decode.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

/// Other floats go through f32, a few blocks at a time.
HWY_NOINLINE void decode_through_f32(void (*decode)(const std::byte*, int64_t, float*), Dtype dtype,
                                     const std::byte* blocks, int64_t count, const Strip& out) {
  alignas(64) std::array<float, 512> values;
  for (int64_t first = 0; first < count; first += std::ssize(values)) {
    const int64_t length = std::min(std::ssize(values), count - first);
    decode(blocks + byte_size(dtype, first), length, values.data());
    convert(run_of(values.data()), Run{out.data, out.dtype}.after(first), length);
  }
}

template <class Block>
void decode(const std::byte* blocks, int64_t count, const Strip& out) {
  if (out.dtype == f32) {
    decode_blocks<Block>(blocks, count, reinterpret_cast<float*>(out.data));
  } else {
    decode_through_f32(decode_blocks<Block>, Block::format.dtype, blocks, count, out);
  }
}

constexpr ReadingTools tools{convert, convert_sheet, decoder_for, packer_for};

void cast(const Call& call) { copy_view(call, call.operand(0), call.result(), tools); }

/// A short row takes less time to copy than a reader takes to start on it.
void embed(const Call& call) {
  const View table = call.operand(0);
  const bool is_plain = table.dtype() == call.result().dtype() && !table.is_packed();
  is_plain&& table.extent(1) <= 256 ? look_up(call) : embedding(call, tools);
}

template <void (*Kernel)(const Call&, const ReadingTools&)>
void with_tools(const Call& call) {
  Kernel(call, tools);
}

}  // namespace

void convert_view(const Call& call, View from, View to) { copy_view(call, from, to, tools); }

Decode decoder_for(Dtype dtype) {
  Decode found = nullptr;
  formats::visit_format(dtype, [&]<class Block>() { found = decode<Block>; });
  return found;
}

void add_movement(sdk::Kernels& kernels) {
  using namespace sdk;
  kernels.add({.op = "fill", .result = any_dense, .options = "value", .run = with_tools<fill>});
  kernels.add({.op = "concat",
               .operands = {any_dense},
               .result = any_dense,
               .options = "axis",
               .run = with_tools<concat>});
  for (const char* const packing : {static_cast<const char*>(nullptr), packing_name}) {
    const Rule dense = any_dense.with(TY_STRIDED, packing);
    const Rule quantized = any_quantized.with(TY_STRIDED, packing);
    kernels.add({.op = "copy", .operands = {dense}, .result = any_dense, .run = cast});
    kernels.add({.op = "cast", .operands = {dense}, .result = any_dense, .run = cast});
    if (packing == nullptr || packer_for(q8_0) != nullptr) {  // some targets pack no format
      kernels.add({.op = "dequantize", .operands = {quantized}, .result = any_float, .run = cast});
    }
    kernels.add({.op = "embedding",
                 .operands = {dense | quantized, any_integer},
                 .result = any_dense,
                 .run = embed});
  }
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
