// All of the plugin's inline PTX, and its shared memory. The tests' executor replaces this file
// with host models, so a new wrapper needs a model and a known-answer test in tests/cuda.
//
// A word holds two 16-bit floats, the first in its low half.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>

#define TY_DEVICE __device__ __forceinline__
#define TY_UNROLL _Pragma("unroll")
#define TY_KEEP_LOOP _Pragma("unroll 1")

// Older GPUs never reach these instructions, but their compiler would refuse them.
#if __CUDA_ARCH__ >= 800
#define TY_ASM_SM80 asm
#define TY_WARP_ASM_SM80 asm volatile
#else
#define TY_WARP_ASM_SM80(...) __trap()
#define TY_ASM_SM80(...) __trap()
#endif

namespace tensoryard::cuda::ptx {

/// Whether the wrappers for bf16 may be called.
TY_DEVICE constexpr bool has_bf16() {
#if __CUDA_ARCH__ >= 800
  return true;
#else
  return false;
#endif
}

/// The block's one T in shared memory. It starts with no value.
template <class T>
TY_DEVICE T& shared() {
  __shared__ T value;
  return value;
}

/// (bits & mask) ^ flips. With two constants the compiler would take two instructions.
TY_DEVICE std::uint32_t mask_and_flip(std::uint32_t bits, std::uint32_t mask, std::uint32_t flips) {
  std::uint32_t word;
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(word) : "r"(bits), "r"(mask), "r"(flips));
  return word;
}

TY_DEVICE float widen_f16(std::uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

TY_DEVICE std::uint32_t narrow_f16(float first, float second) {
  std::uint32_t word;
  asm("{ .reg .b16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2;"
      "  mov.b32 %0, {low, high}; }"
      : "=r"(word)
      : "f"(first), "f"(second));
  return word;
}

TY_DEVICE std::uint32_t narrow_bf16(float first, float second) {
  std::uint32_t word = 0;
  TY_ASM_SM80("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
  return word;
}

/// a·b + c in each half, rounded once.
TY_DEVICE std::uint32_t fma_bf16(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  std::uint32_t word = 0;
  TY_ASM_SM80("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(word) : "r"(a), "r"(b), "r"(c));
  return word;
}

/// sums[16,8] += a[16,16]·b[16,8], by a whole warp. With g = lane / 4 and t = lane % 4, a lane
/// holds
///
///   a:    (g, 2t)  (g + 8, 2t)  (g, 2t + 8)  (g + 8, 2t + 8), each with the next column
///   b:    (2t, g)  (2t + 8, g), each with the next row
///   sums: (g, 2t)  (g, 2t + 1)  (g + 8, 2t)  (g + 8, 2t + 1)
TY_DEVICE void mma_bf16(std::array<float, 4>& sums, const std::array<std::uint32_t, 4>& a,
                        const std::array<std::uint32_t, 2>& b) {
  TY_WARP_ASM_SM80(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : "+f"(sums[0]),
      "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
      "r"(b[0]), "r"(b[1]));
}

/// 16 aligned bytes that no thread of this kernel writes or reads again, so they stay out of L1.
TY_DEVICE std::array<std::uint32_t, 4> load_once(const std::uint32_t* from) {
  std::array<std::uint32_t, 4> words;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(__cvta_generic_to_global(from)));
  return words;
}

}  // namespace tensoryard::cuda::ptx

#undef TY_ASM_SM80
#undef TY_WARP_ASM_SM80
