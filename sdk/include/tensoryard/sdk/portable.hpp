// What lets one piece of arithmetic serve host and device code.
#pragma once

#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define TY_PORTABLE __host__ __device__ __forceinline__
#else
// Always inlined, so that the code takes on the instruction set of the kernel that calls it.
#define TY_PORTABLE inline __attribute__((always_inline))
#endif

// For short loops whose indices must be constants, to keep an array in registers.
#if defined(__CUDA_ARCH__)
#define TY_UNROLLED _Pragma("unroll")
#elif defined(__CUDACC__)
#define TY_UNROLLED
#else
#define TY_UNROLLED _Pragma("GCC unroll 8")
#endif

namespace tensoryard::sdk {

#ifdef __CUDACC__
template <const auto& Table>
static __device__ const auto device_table = Table;
#endif

/// A constant array, where the running code can index it: on a GPU, a twin in global memory.
template <const auto& Table>
TY_PORTABLE const auto& table() {
#ifdef __CUDA_ARCH__
  return device_table<Table>;
#else
  return Table;
#endif
}

/// Reads a T from memory of any alignment and type.
template <class T>
TY_PORTABLE T load(const void* from) {
  T value;
  memcpy(static_cast<void*>(&value), from, sizeof(T));
  return value;
}

template <class T>
TY_PORTABLE void store(void* to, T value) {
  memcpy(to, &value, sizeof(T));
}

/// std::bit_cast, for device code too.
template <class To, class From>
TY_PORTABLE To bits_as(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return load<To>(&value);
}

template <class T>
TY_PORTABLE constexpr T ceil_div(T value, decltype(+value) step) {
  return (value + step - 1) / step;
}

template <class T>
TY_PORTABLE constexpr T round_up(T value, decltype(+value) step) {
  return ceil_div(value, step) * step;
}

/// A list of types, to visit in order.
template <class... Ts>
struct Types {
  /// Calls visit.operator()<T>() for each type.
  template <class Visit>
  static constexpr void each(Visit visit) {
    (visit.template operator()<Ts>(), ...);
  }

  /// -1 if T is not in the list.
  template <class T>
  static constexpr int index_of() {
    int index = 0;
    return ((std::is_same_v<T, Ts> || (++index, false)) || ...) ? index : -1;
  }
};

}  // namespace tensoryard::sdk
