// Reading and writing eight elements of a row at a time.
//
// The dtype is a run-time value, and the same in every thread, so it costs a branch that never
// diverges, and one kernel serves every mix of dtypes. A kernel names the dtypes that it may meet,
// which bounds its code and its registers. Fetching is apart from converting, so that a thread can
// have all its loads in flight before it needs the first.
#pragma once

#include <tensoryard/sdk/kernel.hpp>

#include "device/ptx.cuh"

namespace tensoryard::cuda {

inline constexpr int chunk_length = 8;

template <class T>
using Chunk = std::array<T, chunk_length>;

/// A set of element types.
template <class... Ts>
struct Among : sdk::Types<Ts...> {
  template <class... More>
  using With = Among<Ts..., More...>;
  /// A chunk's stored bytes. Narrow elements fill only the first words.
  using Raw = std::array<std::uint32_t, 2 * std::max({sizeof(Ts)...})>;

  static constexpr bool is_aligned = false;
  static constexpr bool is_single = sizeof...(Ts) == 1;
  template <class Bits>
  static constexpr bool has_size_of = ((sizeof(Ts) == sizeof(Bits)) || ...);

  static sdk::Rule rule() { return {sdk::dtype_of<Ts>...}; }
  static bool has(Dtype dtype) { return ((dtype == sdk::dtype_of<Ts>) || ...); }

  /// Calls visit.operator()<T>() with the type of `dtype`, which must be in the set.
  template <class Visit>
  TY_DEVICE static void with(Dtype dtype, Visit visit) {
    (void)(((is_single || dtype == sdk::dtype_of<Ts>) && (visit.template operator()<Ts>(), true)) ||
           ...);
  }
};

/// Also promises that every piece is empty or whole, dense, and aligned to 16 bytes.
template <class Set>
struct Aligned : Set {
  static constexpr bool is_aligned = true;
};

using Floats = Among<Bfloat16, Float16, float>;
using Integers =
    Among<Bool, std::uint8_t, std::int8_t, std::int16_t, std::int32_t, std::uint32_t, std::int64_t>;
using Dense = Integers::With<Float8E4M3, Float8E5M2, Bfloat16, Float16, float, double>;

/// Elements at equal steps. `first` is null for an operand that is absent or a scalar.
struct Line {
  std::byte* first = nullptr;
  std::int64_t step = 0;
  Dtype dtype = f32;
  int size = 0;  ///< of an element, in bytes

  /// From the start of the view's storage.
  static Line of(sdk::View view, std::int64_t step) {
    if (!view || view.is_scalar()) {
      return {};
    }
    return {view.base(), step, view.dtype(), info(view.dtype()).block_bytes};
  }

  TY_DEVICE explicit operator bool() const { return first != nullptr; }
  [[nodiscard]] TY_DEVICE Line moved(std::int64_t elements) const {
    return {first + (elements * size), step, dtype, size};
  }
};

/// Up to a chunk of a line's elements.
struct Piece {
  std::int64_t column;
  int count;

  /// Empty if `column` is past the end.
  TY_DEVICE static Piece at(std::int64_t column, std::int64_t length) {
    const std::int64_t left = length > column ? length - column : 0;
    return {column, left < chunk_length ? static_cast<int>(left) : chunk_length};
  }
};

/// What one instruction loads or stores.
template <class T, int Count>
struct alignas(Count * sizeof(T)) Vector : std::array<T, Count> {};

namespace stored {

template <class T>
using Bits = std::conditional_t<sizeof(T) <= 2,
                                std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>,
                                std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

template <class T>
using Access = Vector<std::uint32_t, sizeof(T) == 1 ? 2 : 4>;

template <class T, class Raw>
TY_DEVICE Bits<T> get(const Raw& raw, int index) {
  const unsigned bit = 8 * sizeof(T) * index;
  if constexpr (sizeof(T) == 8) {
    return raw[bit / 32] | (std::uint64_t{raw[(bit / 32) + 1]} << 32);
  } else {
    return static_cast<Bits<T>>(raw[bit / 32] >> (bit % 32));
  }
}

/// The element's bits must be zero.
template <class T, class Raw>
TY_DEVICE void set(Raw& raw, int index, Bits<T> bits) {
  const unsigned bit = 8 * sizeof(T) * index;
  raw[bit / 32] |= static_cast<std::uint32_t>(bits) << (bit % 32);
  if constexpr (sizeof(T) == 8) {
    raw[(bit / 32) + 1] = static_cast<std::uint32_t>(bits >> 32);
  }
}

/// Moves a piece between memory and `raw`: in whole vectors if it is full, dense and aligned.
template <class T, bool IsAligned, class Raw>
TY_DEVICE void move_as(const Line& line, Piece piece, Raw& raw) {
  constexpr bool writes = std::is_const_v<Raw>;
  constexpr int words = sizeof(Access<T>) / 4;
  T* const first = reinterpret_cast<T*>(line.first) + (piece.column * (IsAligned ? 1 : line.step));
  if (IsAligned ? piece.count > 0
                : line.step == 1 && piece.count == chunk_length &&
                      reinterpret_cast<std::uintptr_t>(first) % sizeof(Access<T>) == 0) {
    TY_UNROLLED for (int part = 0; part < 2 * int{sizeof(T)} / words; ++part) {
      auto& memory = reinterpret_cast<Access<T>*>(first)[part];
      Access<T> vector = writes ? Access<T>{} : memory;
      TY_UNROLLED for (int word = 0; word < words; ++word) {
        if constexpr (writes) {
          vector[word] = raw[(part * words) + word];
        } else {
          raw[(part * words) + word] = vector[word];
        }
      }
      if constexpr (writes) {
        memory = vector;
      }
    }
  } else if constexpr (!IsAligned) {
    T* element = first;
    TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
      if (at < piece.count) {
        element += at == 0 ? 0 : line.step;
        ptx::keep(element);  // or each multiple of each step would be kept for the next chunk
        if constexpr (writes) {
          *element = get<T>(raw, at);
        } else {
          set<T>(raw, at, *element);
        }
      }
    }
  }
}

/// Writes if `raw` is const, and reads if not.
template <class Set, class Raw>
TY_DEVICE void move(const Line& line, Piece piece, Raw& raw) {
  sdk::Types<std::uint16_t, std::uint32_t, std::uint8_t, std::uint64_t>::each([&]<class T>() {
    if constexpr (Set::template has_size_of<T>) {
      if (Set::is_single || line.size == sizeof(T)) {
        move_as<T, Set::is_aligned>(line, piece, raw);
      }
    }
  });
}

}  // namespace stored

/// Elements past the piece's end read as zero.
template <class Set>
TY_DEVICE typename Set::Raw fetch(const Line& line, Piece piece) {
  typename Set::Raw raw{};
  stored::move<Set>(line, piece, raw);
  return raw;
}

template <class Set>
TY_DEVICE void put(const Line& line, Piece piece, const typename Set::Raw& raw) {
  stored::move<Set>(line, piece, raw);
}

}  // namespace tensoryard::cuda
