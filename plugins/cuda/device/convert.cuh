// Between stored elements and the values that kernels work on. This is the SDK's `convert`, with
// the GPU's own instructions for 16-bit floats.
#pragma once

#include "device/chunk.cuh"

namespace tensoryard::cuda {

template <class To, class From>
TY_DEVICE To convert(From value) {
  if constexpr (std::is_same_v<From, Float16>) {
    return sdk::convert<To>(ptx::widen_f16(value.bits));
  } else {
    return sdk::convert<To>(value);
  }
}

/// Two floats as a word of T.
template <class T>
TY_DEVICE std::uint32_t narrow_pair(float first, float second) {
  if constexpr (std::is_same_v<T, Float16>) {
    return ptx::narrow_f16(first, second);
  } else if (ptx::has_bf16()) {
    return ptx::narrow_bf16(first, second);
  } else {
    return T(first).bits | (std::uint32_t{T(second).bits} << 16);
  }
}

template <class To, class T, class Raw>
TY_DEVICE Chunk<To> widen_from(const Raw& raw) {
  Chunk<To> values;
  TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
    values[at] = convert<To>(sdk::bits_as<T>(stored::get<T>(raw, at)));
  }
  return values;
}

template <class T, class Raw, class From>
TY_DEVICE Raw narrow_to(const Chunk<From>& values) {
  Raw raw{};
  if constexpr (sdk::NarrowElement<T> && sizeof(T) == 2) {
    TY_UNROLLED for (int at = 0; at < chunk_length; at += 2) {
      raw[at / 2] = narrow_pair<T>(convert<float>(values[at]), convert<float>(values[at + 1]));
    }
  } else {
    TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
      stored::set<T>(raw, at, sdk::bits_as<stored::Bits<T>>(convert<T>(values[at])));
    }
  }
  return raw;
}

template <class To, class Set>
TY_DEVICE Chunk<To> widen(const typename Set::Raw& raw, Dtype dtype) {
  Chunk<To> values{};
  Set::with(dtype, [&]<class T>() { values = widen_from<To, T>(raw); });
  return values;
}

template <class To, class Set>
TY_DEVICE Chunk<To> load(const Line& line, Piece piece) {
  return widen<To, Set>(fetch<Set>(line, piece), line.dtype);
}

template <class Set, class From>
TY_DEVICE typename Set::Raw narrow(const Chunk<From>& values, Dtype dtype) {
  typename Set::Raw raw{};
  Set::with(dtype, [&]<class T>() { raw = narrow_to<T, typename Set::Raw>(values); });
  return raw;
}

template <class Set, class From>
TY_DEVICE void store(const Line& line, Piece piece, const Chunk<From>& values) {
  put<Set>(line, piece, narrow<Set>(values, line.dtype));
}

template <class Set>
TY_DEVICE void round_to(Dtype dtype, Chunk<float>& values) {
  Set::with(dtype,
            [&]<class T>() { values = widen_from<float, T>(narrow_to<T, Floats::Raw>(values)); });
}

/// One element.
template <class To, class Set>
TY_DEVICE To read(const Line& line, std::int64_t column) {
  To value{};
  Set::with(line.dtype, [&]<class T>() {
    value = convert<To>(reinterpret_cast<const T*>(line.first)[column * line.step]);
  });
  return value;
}

template <class Set, class From>
TY_DEVICE void write(const Line& line, std::int64_t column, From value) {
  Set::with(line.dtype, [&]<class T>() {
    reinterpret_cast<T*>(line.first)[column * line.step] = convert<T>(value);
  });
}

}  // namespace tensoryard::cuda
