// The plugin's inline PTX and its shared memory; hopper.cuh has the rest. The tests' executor
// replaces both files with host models, so a new wrapper needs a model and a test in tests/cuda.
//
// A word holds two 16-bit floats, the first in its low half.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <tensoryard/sdk/floats.hpp>

#define TY_DEVICE __device__ __forceinline__
#define TY_KEEP_LOOP _Pragma("unroll 1")

// Older GPUs never reach these instructions, but their compiler would refuse them.
#if __CUDA_ARCH__ >= 800
#define TY_ASM_SM80 asm
#define TY_FIXED_ASM_SM80 asm volatile
#else
#define TY_FIXED_ASM_SM80(...) __trap()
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

/// The shared memory that the launch asked for. It starts on 1024 bytes, in a kernel with no other.
TY_DEVICE std::byte* requested_shared() {
  extern __shared__ __align__(1024) std::byte bytes[];
  return bytes;
}

TY_DEVICE std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// From sm_90 on, a kernel starts while the one before it still runs. Until this returns, it may
/// touch no global memory, except to prefetch.
TY_DEVICE void await_turn() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
}

/// Starts the cache line that holds this byte on its way into L2.
TY_DEVICE void prefetch(const void* byte) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(byte)));
}

/// Has the compiler keep a global pointer as it is, and not work it out again in some other way.
template <class T>
TY_DEVICE void keep(T*& pointer) {
  asm volatile("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
}

/// `__byte_perm`, where a selector's fourth bit asks for eight copies of the byte's sign.
TY_DEVICE std::uint32_t permute(std::uint32_t low, std::uint32_t high, std::uint32_t selectors) {
  std::uint32_t word;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(selectors));
  return word;
}

/// Within one unit in the last place. A subnormal, given or got, counts as zero.
TY_PORTABLE float reciprocal(float value) {
#ifdef __CUDA_ARCH__  // the SDK's formulas, which call it, are compiled for the host too
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
#else
  value = 1 / value;
#endif
  return value;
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

/// One half of a word, twice. As an operand of `fma_bf16` it costs nothing.
template <int Half>
TY_DEVICE std::uint32_t twice(std::uint32_t word) {
  asm("{ .reg .b16 half<2>; mov.b32 {half0, half1}, %0; mov.b32 %0, {half%1, half%1}; }"
      : "+r"(word)
      : "n"(Half));
  return word;
}

/// a·b + c in each half, rounded once.
TY_DEVICE std::uint32_t fma_bf16(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  std::uint32_t word = 0;
  TY_ASM_SM80("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(word) : "r"(a), "r"(b), "r"(c));
  return word;
}

/// sums[16,8] += a[16,16]·b[16,8], by a whole warp, for a and b of T. With g = lane / 4 and t =
/// lane % 4, a lane holds
///
///   a:    (g, 2t)  (g + 8, 2t)  (g, 2t + 8)  (g + 8, 2t + 8), each with the next column
///   b:    (2t, g)  (2t + 8, g), each with the next row
///   sums: (g, 2t)  (g, 2t + 1)  (g + 8, 2t)  (g + 8, 2t + 1)
template <class T = Bfloat16>
TY_DEVICE void mma(std::array<float, 4>& sums, const std::array<std::uint32_t, 4>& a,
                   const std::array<std::uint32_t, 2>& b) {
#define TY_MMA(type)                                                                            \
  TY_FIXED_ASM_SM80(                                                                            \
      "mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                    \
      ".f32 "                                                                                   \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : "+f"(sums[0]),        \
      "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), \
      "r"(b[0]), "r"(b[1]))
  if constexpr (std::is_same_v<T, Float16>) {
    TY_MMA("f16");
  } else {
    TY_MMA("bf16");
  }
#undef TY_MMA
}

/// Four matrices [8,8] of 16-bit values from shared memory, by a whole warp. Lane 8i + r points to
/// row r of matrix i, and gets (g, 2t) and the next column of each.
TY_DEVICE std::array<std::uint32_t, 4> load_matrices(const void* row) {
  std::array<std::uint32_t, 4> words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
  return words;
}

/// Starts to copy 16 aligned bytes from global to shared memory, through L1.
TY_DEVICE void start_copy(void* target, const void* source) {
  TY_FIXED_ASM_SM80("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(shared_address(target)),
                    "l"(__cvta_generic_to_global(source)) : "memory");
}

/// Ends a batch of this thread's copies, and waits for all batches but the latest `Left`.
template <int Left>
TY_DEVICE void await_copies() {
  TY_FIXED_ASM_SM80("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(Left) : "memory");
}

/// Up to 16 aligned bytes, which stay out of L1. Unlike a plain load, this one starts where it
/// stands, and not just before its use.
template <int Bytes>
TY_DEVICE auto load_once(const void* from) {
#define TY_LOAD(operands, ...)                                       \
  asm volatile("ld.relaxed.cta.global.L1::no_allocate." operands ";" \
               : __VA_ARGS__                                         \
               : "l"(__cvta_generic_to_global(from))                 \
               : "memory")
  std::array<std::uint32_t, (Bytes + 3) / 4> words;
  if constexpr (Bytes == 2) {
    TY_LOAD("u16 %0, [%1]", "=r"(words[0]));
  } else if constexpr (Bytes == 4) {
    TY_LOAD("u32 %0, [%1]", "=r"(words[0]));
  } else if constexpr (Bytes == 8) {
    TY_LOAD("v2.u32 {%0, %1}, [%2]", "=r"(words[0]), "=r"(words[1]));
  } else {
    static_assert(Bytes == 16);
    TY_LOAD("v4.u32 {%0, %1, %2, %3}, [%4]", "=r"(words[0]), "=r"(words[1]), "=r"(words[2]),
            "=r"(words[3]));
  }
  return words;
#undef TY_LOAD
}

}  // namespace tensoryard::cuda::ptx

#undef TY_ASM_SM80
#undef TY_FIXED_ASM_SM80
