// Casts and decoders, and the rows of the ops that only move values.
#include "tuned/simd/decode.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

template <class Block, class Codec>
HWY_FLATTEN void decode_with(const std::byte* blocks, int64_t count, Strip out) {
  for_decoded<Block>(blocks, count, [&](int64_t index, Pair values) TY_LAMBDA {
    Codec::write(values, out, index, Whole{});
  });
}

template <class Block>
void decode(const std::byte* blocks, int64_t count, const Strip& out) {
  if (out.dtype == f32) {
    decode_with<Block, F32>(blocks, count, {out.data, f32});
  } else {
    decode_with<Block, AnyFloat>(blocks, count, {out.data, out.dtype});
  }
}

constexpr ReadingTools tools{convert, decoder_for, packer_for};

void cast(const Call& call) { copy_view(call, call.operand(0), call.result(), tools); }

template <void (*Kernel)(const Call&, const ReadingTools&)>
void with_tools(const Call& call) {
  Kernel(call, tools);
}

}  // namespace

void convert(const Run& from, const Run& to, int64_t count) {
  if (from.step != 1 || to.step != 1 || !is_vector_float(from.dtype) ||
      !is_vector_float(to.dtype) ||
      (from.dtype == to.dtype && (from.dtype != f32 || count > 256))) {
    convert_any(from, to, count);
    return;
  }
  const Strip in{from.data, from.dtype};
  const Strip out{to.data, to.dtype};
  for_pairs(count, [&](int64_t index, auto part) TY_LAMBDA {
    AnyFloat::write(AnyFloat::read(in, index, part), out, index, part);
  });
}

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
    kernels.add({.op = "dequantize", .operands = {quantized}, .result = any_float, .run = cast});
    kernels.add({.op = "embedding",
                 .operands = {dense | quantized, any_integer},
                 .result = any_dense,
                 .run = with_tools<embedding>});
  }
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
