// The instruction set that this file is being compiled for. The build defines TY_ISA as its
// namespace, and makes it Highway's one target.
//
// No file is compiled with -m flags. Only code between HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE
// may use newer instructions, so the linker can never hand an old CPU a new copy of a function that
// the standard library or the SDK defines inline. Lambdas that touch vectors need TY_LAMBDA.
#pragma once

#include <hwy/highway.h>

#include "tuned/map.hpp"
#include "tuned/reader.hpp"

#define TY_AVX512 (HWY_TARGET == HWY_AVX3)
#define TY_AVX2 (HWY_TARGET == HWY_AVX2)
#define TY_X86_VECTORS (TY_AVX512 || TY_AVX2)
#define TY_REAL_VECTORS (TY_X86_VECTORS || HWY_TARGET == HWY_NEON)
#ifndef TY_NEON_DOT  // NEON with the dot products of Armv8.2
#define TY_NEON_DOT 0
#endif
/// Whether quantized weights meet activations as integers.
#define TY_BLOCK_ENGINES (TY_X86_VECTORS || TY_NEON_DOT)
#define TY_LAMBDA __attribute__((always_inline)) HWY_ATTR

namespace tensoryard::cpu::TY_ISA {

namespace hn = hwy::HWY_NAMESPACE;

void convert(const Run& from, const Run& to, int64_t count);
void convert_sheet(const Sheet& from, const Sheet& to, int64_t rows, int64_t columns);
/// The sheet as rows of adjacent elements of `dtype`: itself, or a copy in `buffer`.
inline Sheet staged(SheetBuffer& buffer, const Sheet& sheet, Dtype dtype, int64_t rows,
                    int64_t columns) {
  const Sheet ready = itself_or(buffer, sheet, dtype, columns);
  if (ready.data != sheet.data) {
    convert_sheet(sheet, ready, rows, columns);
  }
  return ready;
}
/// Casts or decodes a view into a dense one of its shape.
void convert_view(const Call& call, View from, View to);
/// `embedding` from a plain dense table.
void look_up(const Call& call);
/// Null for a dense dtype.
Decode decoder_for(Dtype dtype);
/// Null if there are none for the dtype.
const Dots* dots_for(Dtype dtype);

const Engine& f32_engine();
const Engine& f16_engine();
/// With `has_dot`, the engine that multiplies in bf16. The two have the same panels.
const Engine& bf16_engine(bool has_dot);
/// Null if this instruction set has none, or the format is never packed.
const Engine* block_engine(Dtype dtype, bool is_packed, bool is_fast);
void write_sums(const float* sums, std::span<std::byte* const> rows, int64_t left, Dtype dtype);
/// The `pack` of every engine for plain quantized weights.
void make_byte_panel(const Slab& slab, std::byte* panel);
/// An engine whose panels are the dtype's packed form; null if it has none.
const Engine* packer_for(Dtype dtype);
inline constexpr const char* packing_name = "cpu/panels";

void add_products(sdk::Kernels& kernels, bool has_bf16_dot);
void add_attention(sdk::Kernels& kernels, bool has_bf16_dot);
void add_rotation(sdk::Kernels& kernels);
void add_indexing(sdk::Kernels& kernels);
void add_movement(sdk::Kernels& kernels);
void add_arange(sdk::Kernels& kernels);
void add_quantize(sdk::Kernels& kernels);
void add_elementwise(sdk::Kernels& kernels);
void add_modulation(sdk::Kernels& kernels);
void add_norms(sdk::Kernels& kernels);
void add_reductions(sdk::Kernels& kernels);
void add_softmax(sdk::Kernels& kernels);
void add_cumsum(sdk::Kernels& kernels);
void add_sorting(sdk::Kernels& kernels);

/// The floats that a Stage can make into vector floats without loss.
inline sdk::Rule stageable_floats() { return {f8_e4m3, f8_e5m2, f16, bf16, f32}; }
inline sdk::Rule vector_floats() { return {f16, bf16, f32}; }

}  // namespace tensoryard::cpu::TY_ISA
