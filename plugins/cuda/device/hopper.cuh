// The inline PTX that only code built for sm_90a may reach: copies by the tensor memory
// accelerator, products by a group of four warps, and clusters of blocks.
#pragma once

#include <cuda.h>

#include "device/ptx.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define TY_ASM_SM90A asm volatile
#else
#define TY_ASM_SM90A(...) __trap()
#endif

namespace tensoryard::cuda::ptx {

/// Whether these wrappers may be called.
TY_DEVICE constexpr bool has_warp_groups() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  return true;
#else
  return false;
#endif
}

/// Counts copies and warps, in rounds. It lies in shared memory.
struct Arrivals {
  std::uint64_t state;
};

/// For `count` in each round. By one thread, and ahead of a barrier.
TY_DEVICE void reset(Arrivals& arrivals, unsigned count = 1) {
  TY_ASM_SM90A("mbarrier.init.shared::cta.b64 [%0], %1; fence.mbarrier_init.release.cluster;" ::"r"(
                   shared_address(&arrivals)),
               "r"(count) : "memory");
}

/// A whole warp calls it, and counts once.
TY_DEVICE void arrive(Arrivals& arrivals) {
  TY_ASM_SM90A(
      "{ .reg .pred leads; elect.sync _|leads, 0xffffffff;"
      "  @leads mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(
          shared_address(&arrivals)) : "memory");
}

/// Starts to copy the box at (row, column), of `bytes` in all, to a multiple of 1024 bytes in
/// shared memory. A whole warp calls it, and it copies once.
TY_DEVICE void copy_box(const CUtensorMap& boxes, int row, int column, void* target, unsigned bytes,
                        Arrivals& arrivals) {
  TY_ASM_SM90A(
      "{ .reg .pred leads; elect.sync _|leads, 0xffffffff;"
      "  @leads mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
      "  @leads cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      "    [%2], [%3, {%4, %5}], [%0]; }" ::"r"(shared_address(&arrivals)),
      "r"(bytes), "r"(shared_address(target)), "l"(&boxes), "r"(column), "r"(row) : "memory");
}

/// The same in four axes, at places that may be negative.
TY_DEVICE void copy_box(const CUtensorMap& boxes, const std::array<int, 4>& at, void* target,
                        unsigned bytes, Arrivals& arrivals) {
  TY_ASM_SM90A(
      "{ .reg .pred leads; elect.sync _|leads, 0xffffffff;"
      "  @leads mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
      "  @leads cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      "    [%2], [%3, {%4, %5, %6, %7}], [%0]; }" ::"r"(shared_address(&arrivals)),
      "r"(bytes), "r"(shared_address(target)), "l"(&boxes), "r"(at[3]), "r"(at[2]), "r"(at[1]),
      "r"(at[0]) : "memory");
}

/// Waits for the end of round `index`, which must be the latest or the next.
TY_DEVICE void await_round(Arrivals& arrivals, unsigned index) {
  TY_ASM_SM90A(
      "{ .reg .pred done;"
      "  again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
      "  @!done bra again; }" ::"r"(shared_address(&arrivals)),
      "r"(index % 2) : "memory");
}

/// Each thread of a group of four warps gives up all but so many registers.
template <int Count>
TY_DEVICE void lower_registers() {
  TY_ASM_SM90A("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

/// Waits until it can have so many.
template <int Count>
TY_DEVICE void raise_registers() {
  TY_ASM_SM90A("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

/// Keeps the compiler from moving any use of these registers across this point.
template <class T, std::size_t Count>
TY_DEVICE void pin(std::array<T, Count>& registers) {
  TY_UNROLLED for (T& value : registers) {
    if constexpr (std::is_same_v<T, float>) {
      asm volatile("" : "+f"(value)::"memory");
    } else if constexpr (std::is_same_v<T, std::uint32_t>) {
      asm volatile("" : "+r"(value)::"memory");
    } else {
      pin(value);
    }
  }
}

// An asm statement has no loops, so each size spells its registers out.
#define TY_TEXT_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define TY_TEXT_16 TY_TEXT_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define TY_TEXT_32 \
  TY_TEXT_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define TY_TEXT_64                                                                   \
  TY_TEXT_32                                                                         \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define TY_TEXT_128                                                                \
  TY_TEXT_64                                                                       \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76"              \
  ", %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89"              \
  ", %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102"           \
  ", %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115" \
  ", %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define TY_SUMS_4(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define TY_SUMS_8(at) TY_SUMS_4(at), TY_SUMS_4(at + 4)
#define TY_SUMS_16(at) TY_SUMS_8(at), TY_SUMS_8(at + 8)
#define TY_SUMS_32(at) TY_SUMS_16(at), TY_SUMS_16(at + 16)
#define TY_SUMS_64(at) TY_SUMS_32(at), TY_SUMS_32(at + 32)
#define TY_SUMS_128(at) TY_SUMS_64(at), TY_SUMS_64(at + 64)
#define TY_WGMMA_OF(type, columns, count, operands)                                      \
  TY_ASM_SM90A("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type     \
               " {" TY_TEXT_##count "}, " operands ";" : TY_SUMS_##count(0) : "r"(a[0]), \
               "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int{Adds}), "n"(int{Transposes}))
#define TY_WGMMA(...)                         \
  if constexpr (std::is_same_v<T, Float16>) { \
    TY_WGMMA_OF("f16", __VA_ARGS__);          \
  } else {                                    \
    TY_WGMMA_OF("bf16", __VA_ARGS__);         \
  }

#define TY_WGMMA_OF_BOXES(type)                                                              \
  TY_ASM_SM90A("wgmma.mma_async.sync.aligned.m64n256k16.f32." type "." type " {" TY_TEXT_128 \
               "}, %128, %129, 1, 1, 1, 0, 0;" : TY_SUMS_128(0) : "l"(columns_of(a, slice)), \
               "l"(columns_of(b, slice)))

/// Describes the 16 columns from 16·`slice` on of a box that `copy_box` brought.
TY_DEVICE std::uint64_t columns_of(const void* box, int slice) {
  constexpr std::uint64_t swizzled_rows = (1ULL << 62) | (1024ULL / 16 << 32);
  return swizzled_rows | ((shared_address(box) % (1U << 18) / 16) + (2 * slice));
}

template <class T = Bfloat16, bool Adds = true, bool Transposes = false, std::size_t Count>
TY_DEVICE void wgmma(std::array<float, Count>& sums, const std::array<std::uint32_t, 4>& a,
                     std::uint64_t b) {
  if constexpr (Count == 16) {
    TY_WGMMA(32, 16, "{%16, %17, %18, %19}, %20, %21, 1, 1, %22")
  } else if constexpr (Count == 32) {
    TY_WGMMA(64, 32, "{%32, %33, %34, %35}, %36, %37, 1, 1, %38")
  } else {
    static_assert(Count == 64);
    TY_WGMMA(128, 64, "{%64, %65, %66, %67}, %68, %69, 1, 1, %70")
  }
}

/// Starts sums[i] += a[i]·bᵀ for both i, by four warps. Each warp has 16 rows of each, as in
/// `mma`, with four sums for every 8 rows of b. b is the 16 columns from 16·`slice` on of a
/// box that `copy_box` brought.
template <std::size_t Count>
TY_DEVICE void start_products(std::array<std::array<float, Count>, 2>& sums,
                              std::array<std::array<std::uint32_t, 4>, 2> a, const void* box,
                              int slice) {
  const std::uint64_t b = columns_of(box, slice);
  pin(a);
  TY_ASM_SM90A("wgmma.fence.sync.aligned;" :: : "memory");
  wgmma(sums[0], a[0], b);
  wgmma(sums[1], a[1], b);
  TY_ASM_SM90A("wgmma.commit_group.sync.aligned;" :: : "memory");
}

/// Starts sums += a·bᵀ, by four warps, for a box of 64 rows of T and one of 256. The sums lie as
/// above.
template <class T>
TY_DEVICE void start_box_products(std::array<float, 128>& sums, const void* a, const void* b) {
  TY_ASM_SM90A("wgmma.fence.sync.aligned;" :: : "memory");
  TY_UNROLLED for (int slice = 0; slice < 4; ++slice) {
    if constexpr (std::is_same_v<T, Float16>) {
      TY_WGMMA_OF_BOXES("f16");
    } else {
      TY_WGMMA_OF_BOXES("bf16");
    }
  }
  TY_ASM_SM90A("wgmma.commit_group.sync.aligned;" :: : "memory");
}

/// A description counts in 16 bytes. This is its step from a box of 128 rows to the next.
inline constexpr std::uint64_t next_box = 128 * 128 / 16;

/// Starts sums = a·bᵀ, by four warps. b has 128 rows of T, in neighbouring boxes of 64 columns.
template <class T, std::size_t Slices>
TY_DEVICE void start_row_products(std::array<std::array<float, 4>, 16>& sums,
                                  std::array<std::array<std::uint32_t, 4>, Slices>& a,
                                  const void* boxes) {
  auto& flat = reinterpret_cast<std::array<float, 64>&>(sums);
  const std::uint64_t b = columns_of(boxes, 0);
  pin(sums);
  pin(a);
  TY_ASM_SM90A("wgmma.fence.sync.aligned;" :: : "memory");
  wgmma<T, false>(flat, a[0], b);
  TY_UNROLLED for (std::size_t slice = 1; slice < Slices; ++slice) {
    wgmma<T>(flat, a[slice], b + (slice / 4 * next_box) + (slice % 4 * 2));
  }
  TY_ASM_SM90A("wgmma.commit_group.sync.aligned;" :: : "memory");
}

/// Starts sums += a·b, for such a b.
template <class T, std::size_t Eights>
TY_DEVICE void start_column_products(std::array<std::array<float, 4>, Eights>& sums,
                                     std::array<std::array<std::uint32_t, 4>, 8>& a,
                                     const void* boxes) {
  auto& flat = reinterpret_cast<std::array<float, 4 * Eights>&>(sums);
  const std::uint64_t b = columns_of(boxes, 0) | (next_box << 16);
  pin(sums);
  pin(a);
  TY_ASM_SM90A("wgmma.fence.sync.aligned;" :: : "memory");
  TY_UNROLLED for (std::size_t slice = 0; slice < 8; ++slice) {
    wgmma<T, true, true>(flat, a[slice], b + (slice * (next_box / 8)));
  }
  TY_ASM_SM90A("wgmma.commit_group.sync.aligned;" :: : "memory");
}

/// Waits for all of this warp's products but the latest `Left`.
template <int Left, class Sums>
TY_DEVICE void await_products(Sums& sums) {
  TY_ASM_SM90A("wgmma.wait_group.sync.aligned %0;" ::"n"(Left) : "memory");
  if constexpr (Left == 0) {
    pin(sums);
  }
}

/// A barrier for every thread of the cluster. It orders shared memory alone, which spares the wait
/// for stores to global memory.
TY_DEVICE void meet_cluster() {
  TY_ASM_SM90A(
      "fence.release.sync_restrict::shared::cta.cluster;"
      "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" :: : "memory");
}

/// The same place in the shared memory of another block of the cluster.
template <class T>
TY_DEVICE const T* in_block(unsigned rank, const T* mine) {
  const T* theirs = nullptr;
  TY_ASM_SM90A("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(mine), "r"(rank));
  return theirs;
}

}  // namespace tensoryard::cuda::ptx

#undef TY_ASM_SM90A
