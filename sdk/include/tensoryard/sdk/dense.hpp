// The dense dtypes, their element types, and the one rule for converting among them.
#pragma once

#include <tensoryard/plugin.h>

#include <cstdint>
#include <limits>
#include <tensoryard/sdk/floats.hpp>
#include <type_traits>

namespace tensoryard {

/// The type of a tensor's elements: a dense one, or a block format such as `q4_k`.
enum class Dtype : TyDtype {};  // NOLINT(performance-enum-size): the ABI's type

inline constexpr Dtype boolean{TY_BOOL};
inline constexpr Dtype u8{TY_U8};
inline constexpr Dtype i8{TY_I8};
inline constexpr Dtype i16{TY_I16};
inline constexpr Dtype i32{TY_I32};
inline constexpr Dtype u32{TY_U32};
inline constexpr Dtype i64{TY_I64};
inline constexpr Dtype f8_e4m3{TY_F8_E4M3};
inline constexpr Dtype f8_e5m2{TY_F8_E5M2};
inline constexpr Dtype f16{TY_F16};
inline constexpr Dtype bf16{TY_BF16};
inline constexpr Dtype f32{TY_F32};
inline constexpr Dtype f64{TY_F64};

constexpr bool is_integer(Dtype dtype) { return dtype >= u8 && dtype <= i64; }
constexpr bool is_float(Dtype dtype) { return dtype >= f8_e4m3 && dtype <= f64; }
constexpr bool is_quantized(Dtype dtype) { return dtype > f64; }

/// A bool as tensors hold it. Any byte is valid, which is not so for `bool`.
struct Bool {
  std::uint8_t byte;
};

namespace sdk {

/// The element type of each dense dtype, in the order of their codes.
using Elements = Types<Bool, std::uint8_t, std::int8_t, std::int16_t, std::int32_t, std::uint32_t,
                       std::int64_t, Float8E4M3, Float8E5M2, Float16, Bfloat16, float, double>;

template <class T>
inline constexpr Dtype dtype_of{std::is_same_v<T, bool> ? TY_BOOL : Elements::index_of<T>()};

template <class T>
concept Element = dtype_of<T> >= boolean;

template <class T>
concept NarrowElement = is_float(dtype_of<T>) && sizeof(T) < sizeof(float);

/// Calls visit.operator()<T>() with the element type of a dense dtype.
template <class Visit>
void visit_dense(Dtype dtype, Visit visit) {
  Elements::each([&]<class T>() {
    if (dtype == dtype_of<T>) {
      visit.template operator()<T>();
    }
  });
}

/// The `cast` op on one element. Integers saturate and truncate, and take NaN as 0. Narrow floats
/// are reached through f32, as in PyTorch.
template <class To, class From>
TY_PORTABLE To convert(From value) {
  if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(static_cast<std::uint8_t>(value.byte != 0));
  } else if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (NarrowElement<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return Bool{static_cast<std::uint8_t>(value != 0)};
  } else if constexpr (NarrowElement<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else {
    using Wide = std::conditional_t<std::is_floating_point_v<From>, From, std::int64_t>;
    constexpr To lowest = std::numeric_limits<To>::lowest();
    constexpr To highest = std::numeric_limits<To>::max();
    const auto wide = static_cast<Wide>(value);  // NOLINT(bugprone-signed-char-misuse): a number
    if (wide >= static_cast<Wide>(highest)) {
      return highest;
    }
    if (wide > static_cast<Wide>(lowest)) {
      return static_cast<To>(wide);
    }
    return wide <= static_cast<Wide>(lowest) ? lowest : To{0};
  }
}

}  // namespace sdk
}  // namespace tensoryard
