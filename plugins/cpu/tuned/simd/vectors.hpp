// Reading and writing strips as f32 vectors, two at a time.
//
// A codec says how. F32 and Bf16 serve loops whose strips all have that dtype; AnyFloat looks at
// each strip's dtype as it goes, which costs a predictable branch.
#pragma once

#include "tuned/simd/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {

inline constexpr hn::ScalableTag<float> df;
inline constexpr hn::RebindToSigned<decltype(df)> di;
inline constexpr hn::RebindToUnsigned<decltype(df)> du;
inline constexpr hn::Rebind<std::uint16_t, decltype(df)> dh;
inline constexpr hn::Rebind<std::uint8_t, decltype(df)> byte_a_lane;
#if TY_REAL_VECTORS
inline constexpr hn::Repartition<std::uint16_t, decltype(df)> halves;
#endif
using Floats = hn::Vec<decltype(df)>;
using Ints = hn::Vec<decltype(di)>;
using Words = hn::Vec<decltype(du)>;
inline constexpr int lanes = static_cast<int>(hn::MaxLanes(df));

template <int... Index>
HWY_INLINE void call_each(const auto& body, std::integer_sequence<int, Index...> /*indices*/) {
  (body(std::integral_constant<int, Index>{}), ...);
}

/// Calls body(index) for each index below `Count`, as a compile-time constant. This is what keeps a
/// tile's arrays in registers.
template <int Count>
HWY_INLINE void unrolled(const auto& body) {
  call_each(body, std::make_integer_sequence<int, Count>{});
}

struct Pair {
  Floats a, b;
};
inline constexpr int pair_length = 2 * lanes;

HWY_INLINE Floats splat(float value) { return hn::Set(df, value); }
HWY_INLINE Pair both(Floats value) { return {value, value}; }
HWY_INLINE Pair operator+(Pair x, Pair y) { return {hn::Add(x.a, y.a), hn::Add(x.b, y.b)}; }
HWY_INLINE Pair operator-(Pair x, Pair y) { return {hn::Sub(x.a, y.a), hn::Sub(x.b, y.b)}; }
HWY_INLINE Pair operator*(Pair x, Pair y) { return {hn::Mul(x.a, y.a), hn::Mul(x.b, y.b)}; }
HWY_INLINE Pair mul_add(Pair x, Pair y, Pair z) {
  return {hn::MulAdd(x.a, y.a, z.a), hn::MulAdd(x.b, y.b, z.b)};
}
HWY_INLINE float sum_of(Floats values) { return hn::GetLane(hn::SumOfLanes(df, values)); }
HWY_INLINE float sum_of(Pair values) { return sum_of(hn::Add(values.a, values.b)); }

/// Stands for the count of a full access, where the last one of a strip has an int.
struct Whole {};
HWY_INLINE Whole operator-(Whole whole, int /*skipped*/) { return whole; }
HWY_INLINE bool operator>(Whole /*whole*/, int /*part*/) { return true; }

/// Calls body(index, count) for each piece of a strip.
template <int Length>
HWY_INLINE void for_pieces_of(int64_t count, const auto& body) {
  int64_t index = 0;
  for (; index + Length <= count; index += Length) {
    body(index, Whole{});
  }
  if (index < count) {
    body(index, static_cast<int>(count - index));
  }
}
HWY_INLINE void for_pairs(int64_t count, auto body) { for_pieces_of<pair_length>(count, body); }

template <class D>
HWY_INLINE hn::Vec<D> load([[maybe_unused]] D d, const void* from, Whole /*count*/ = {}) {
#if TY_REAL_VECTORS
  return hn::LoadU(d, static_cast<const hn::TFromD<D>*>(from));
#else
  // Highway's emulation would break the aliasing rules, and its vectors may be longer than their
  // lanes.
  hn::Vec<D> values = hn::Zero(d);
  std::memcpy(static_cast<void*>(&values), from, hn::MaxLanes(d) * sizeof(hn::TFromD<D>));
  return values;
#endif
}

#if !TY_AVX512
/// Copies up to 2·`Most` bytes, a multiple of `Least`, as two pieces that may overlap.
template <std::size_t Most, std::size_t Least>
HWY_INLINE void copy_few(const std::byte* from, std::byte* to, std::size_t bytes) {
  if (bytes >= Most) {
    using Piece = std::array<std::byte, Most>;
    const auto first = sdk::load<Piece>(from);
    const auto last = sdk::load<Piece>(from + bytes - Most);
    sdk::store(to, first);
    sdk::store(to + bytes - Most, last);
  } else if constexpr (Most > Least) {
    copy_few<Most / 2, Least>(from, to, bytes);
  }
}

/// Slow, since the load must wait for the stores.
template <class D>
HWY_NOINLINE hn::Vec<D> load_through_memory(D d, const void* from, std::size_t used) {
  std::array<hn::TFromD<D>, hn::MaxLanes(D())> padded{};
  std::memcpy(padded.data(), from, used * sizeof padded[0]);
  return hn::LoadU(d, padded.data());
}
#endif

/// Up to `count` lanes; the rest are zero, and their memory is not touched.
template <class D>
HWY_INLINE hn::Vec<D> load(D d, const void* from, int count) {
  using T [[maybe_unused]] = hn::TFromD<D>;
  const std::size_t used = std::clamp<int>(count, 0, hn::MaxLanes(d));
#if TY_AVX512
  return hn::MaskedLoad(hn::FirstN(d, used), d, static_cast<const T*>(from));
#else
  if (used == 0) {
    return hn::Zero(d);
  }
#if TY_AVX2
  // AVX2 masks whole words, and AMD does not promise that a masked one cannot fault.
  if constexpr (constexpr std::size_t bytes = hn::MaxLanes(D()) * sizeof(T);
                sizeof(T) > 1 && bytes >= 16) {
    constexpr std::size_t page = 4096;
    if (reinterpret_cast<std::uintptr_t>(from) % page <= page - bytes) [[likely]] {
      constexpr hn::Repartition<std::uint32_t, D> words;
      const auto whole =
          hn::BitCast(d, hn::MaskedLoad(hn::FirstN(words, used * sizeof(T) / 4), words,
                                        static_cast<const std::uint32_t*>(from)));
      if constexpr (sizeof(T) == 2) {
        const auto last = hn::Set(d, sdk::load<T>(static_cast<const T*>(from) + (used - 1)));
        return hn::IfThenElse(hn::FirstN(d, used - 1), whole,
                              hn::IfThenElseZero(hn::FirstN(d, used), last));
      } else {
        return whole;
      }
    }
  }
#endif
  return load_through_memory(d, from, used);
#endif
}

template <class D>
HWY_INLINE void store(hn::Vec<D> values, [[maybe_unused]] D d, void* to, Whole /*count*/ = {},
                      [[maybe_unused]] bool streams = false) {
#if TY_REAL_VECTORS
  if (streams) {
    hn::Stream(values, d, static_cast<hn::TFromD<D>*>(to));
  } else {
    hn::StoreU(values, d, static_cast<hn::TFromD<D>*>(to));
  }
#else
  std::memcpy(to, &values, hn::MaxLanes(d) * sizeof(hn::TFromD<D>));
#endif
}

template <class D>
HWY_INLINE void store(hn::Vec<D> values, D d, void* to, int count, bool /*streams*/ = false) {
  const std::size_t used = std::clamp<int>(count, 0, hn::MaxLanes(d));
#if TY_AVX512
  hn::BlendedStore(values, hn::FirstN(d, used), d, static_cast<hn::TFromD<D>*>(to));
#else
  constexpr std::size_t size = sizeof(hn::TFromD<D>);
  copy_few<std::max(size, hn::MaxLanes(D()) * size / 2), size>(
      reinterpret_cast<const std::byte*>(&values), static_cast<std::byte*>(to), used * size);
#endif
}

/// For a short row, where calling memmove would take as long as the copy.
HWY_INLINE void copy_bytes(const std::byte* from, std::byte* to, int64_t bytes) {
#if TY_AVX512
  constexpr hn::ScalableTag<std::uint8_t> d;
  for (; bytes > 64; bytes -= 64, from += 64, to += 64) {
    store(load(d, from), d, to);
  }
  store(load(d, from, static_cast<int>(bytes)), d, to, static_cast<int>(bytes));
#else
  if (bytes <= 64) {
    copy_few<32, 1>(from, to, bytes);
  } else {
    std::memmove(to, from, bytes);
  }
#endif
}

/// Applies a function of floats to each lane in turn.
HWY_INLINE Floats by_lane(auto function, Floats x, Floats y) {
  std::array<float, lanes> first;
  std::array<float, lanes> second;
  hn::StoreU(x, df, first.data());
  hn::StoreU(y, df, second.data());
  std::ranges::transform(first, second, first.begin(), function);
  return hn::LoadU(df, first.data());
}

HWY_INLINE Floats widen_f16(hn::Vec<decltype(dh)> bits) {
#if TY_REAL_VECTORS
  return hn::PromoteTo(df, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(df)>(), bits));
#else  // Highway's emulation has no infinity or NaN
  std::array<float, lanes> wide;
  std::ranges::transform(sdk::load<std::array<Float16, lanes> >(&bits), wide.begin(),
                         [](Float16 x) { return static_cast<float>(x); });
  return hn::LoadU(df, wide.data());
#endif
}

HWY_INLINE hn::Vec<decltype(dh)> narrow_f16(Floats values) {
#if TY_REAL_VECTORS
  return hn::BitCast(dh, hn::DemoteTo(hn::Rebind<hwy::float16_t, decltype(df)>(), values));
#else
  std::array<Float16, lanes> narrow;
  std::ranges::transform(sdk::bits_as<std::array<float, lanes> >(values), narrow.begin(),
                         [](float x) { return Float16(x); });
  return load(dh, narrow.data());
#endif
}

/// Leaves the nearest bf16 in the upper half of each lane. A NaN survives only if its lower half is
/// zero, as it is in any result of arithmetic on bf16 values.
HWY_INLINE Words nudge_to_bf16(Floats values) {
  const Words bits = hn::BitCast(du, values);
#if TY_AVX512
  const Words below_half = hn::Add(bits, hn::Set(du, 0x7fff));
  return hn::IfThenElse(hn::TestBit(bits, hn::Set(du, 0x10000)),
                        hn::Add(below_half, hn::Set(du, 1)), below_half);
#else
  return hn::Add(hn::Add(bits, hn::Set(du, 0x7fff)),
                 hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1)));
#endif
}

HWY_INLINE Floats upper_halves(Words bits) {
  return hn::BitCast(df, hn::And(bits, hn::Set(du, 0xffff0000)));
}
HWY_INLINE Floats lower_halves(Words bits) { return hn::BitCast(df, hn::ShiftLeft<16>(bits)); }

struct F32 {
  HWY_INLINE static Pair read(const Strip& strip, int64_t index, auto count) {
    const std::byte* const from = strip.data + ((index & strip.mask) * 4);
    return {load(df, from, count), load(df, from + (4 * lanes), count - lanes)};
  }
  HWY_INLINE static void write(Pair values, const Strip& strip, int64_t index, auto count) {
    store(values.a, df, strip.data + (index * 4), count, strip.streams);
    store(values.b, df, strip.data + ((index + lanes) * 4), count - lanes, strip.streams);
  }
  HWY_INLINE static Pair round(Pair values, Dtype /*dtype*/) { return values; }
  /// The index of each lane's element within a pair.
  HWY_INLINE static Pair positions() { return {hn::Iota(df, 0), hn::Iota(df, lanes)}; }
};

struct AnyFloat : F32 {
  HWY_INLINE static Pair read(const Strip& strip, int64_t index, auto count) {
    if (strip.dtype == f32) {
      return F32::read(strip, index, count);
    }
    const std::byte* const from = strip.data + ((index & strip.mask) * 2);
    const auto a = load(dh, from, count);
    const auto b = load(dh, from + (2 * lanes), count - lanes);
    return strip.dtype == bf16
               ? Pair{lower_halves(hn::PromoteTo(du, a)), lower_halves(hn::PromoteTo(du, b))}
               : Pair{widen_f16(a), widen_f16(b)};
  }

  HWY_INLINE static void write(Pair values, const Strip& strip, int64_t index, auto count) {
    if (strip.dtype == f32) {
      F32::write(values, strip, index, count);
      return;
    }
    std::byte* const to = strip.data + (index * 2);
    if (strip.dtype == bf16) {
      store_upper_halves(nudge(values.a), nudge(values.b), to, count, strip.streams);
      return;
    }
    store(narrow_f16(values.a), dh, to, count, strip.streams);
    store(narrow_f16(values.b), dh, to + (2 * lanes), count - lanes, strip.streams);
  }

  HWY_INLINE static Pair round(Pair values, Dtype dtype) {
    if (dtype == f32) {
      return values;
    }
    return dtype == bf16 ? Pair{upper_halves(nudge(values.a)), upper_halves(nudge(values.b))}
                         : Pair{widen_f16(narrow_f16(values.a)), widen_f16(narrow_f16(values.b))};
  }

 private:
  HWY_INLINE static Words nudge(Floats values) {
    return hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(values)), hn::Set(du, 0x7fc00000),
                          nudge_to_bf16(values));
  }
  HWY_INLINE static void store_upper_halves(Words a, Words b, std::byte* to, auto count,
                                            bool streams) {
#if TY_REAL_VECTORS
    store(hn::ConcatOdd(halves, hn::BitCast(halves, b), hn::BitCast(halves, a)), halves, to, count,
          streams);
#else
    store(hn::TruncateTo(dh, hn::ShiftRight<16>(a)), dh, to, count, streams);
    store(hn::TruncateTo(dh, hn::ShiftRight<16>(b)), dh, to + (2 * lanes), count - lanes, streams);
#endif
  }
};

#if TY_REAL_VECTORS
/// A pair is the even and the odd elements of one vector of bf16, so nothing is shuffled.
struct Bf16 {
  HWY_INLINE static Pair read(const Strip& strip, int64_t index, auto count) {
    const Words bits =
        hn::BitCast(du, load(halves, strip.data + ((index & strip.mask) * 2), count));
    return {lower_halves(bits), upper_halves(bits)};
  }
  HWY_INLINE static void write(Pair values, const Strip& strip, int64_t index, auto count) {
    const Words bits = hn::OrAnd(hn::ShiftRight<16>(nudge_to_bf16(values.a)),
                                 nudge_to_bf16(values.b), hn::Set(du, 0xffff0000));
    store(hn::BitCast(halves, bits), halves, strip.data + (index * 2), count, strip.streams);
  }
  HWY_INLINE static Pair round(Pair values, Dtype /*dtype*/) {
    return {upper_halves(nudge_to_bf16(values.a)), upper_halves(nudge_to_bf16(values.b))};
  }
  HWY_INLINE static Pair positions() {
    const Floats even = hn::Add(hn::Iota(df, 0), hn::Iota(df, 0));
    return {even, hn::Add(even, splat(1))};
  }
};

/// For values that need no rounding.
struct ExactBf16 : Bf16 {
  HWY_INLINE static void write(Pair values, const Strip& strip, int64_t index, auto count) {
    const Words bits =
        hn::Or(hn::ShiftRight<16>(hn::BitCast(du, values.a)), hn::BitCast(du, values.b));
    store(hn::BitCast(halves, bits), halves, strip.data + (index * 2), count, strip.streams);
  }
};
#else
using Bf16 = AnyFloat;
using ExactBf16 = AnyFloat;
#endif

/// Puts `filler` in the lanes past `count`.
template <class Codec, class Count>
HWY_INLINE Pair padded(Pair values, Count count, float filler) {
  if constexpr (std::is_same_v<Count, Whole>) {
    return values;
  } else {
    const Pair positions = Codec::positions();
    const Floats end = splat(static_cast<float>(count));
    return {hn::IfThenElse(hn::Lt(positions.a, end), values.a, splat(filler)),
            hn::IfThenElse(hn::Lt(positions.b, end), values.b, splat(filler))};
  }
}

inline constexpr Dtype mixed{-1};

/// Gives pick.operator()<Codec>() for the best codec. `shared` is the strips' dtype, or `mixed`.
HWY_INLINE auto with_codec(Dtype shared, auto pick) {
  if (shared == f32) {
    return pick.template operator()<F32>();
  }
  return shared == bf16 ? pick.template operator()<Bf16>() : pick.template operator()<AnyFloat>();
}

/// Calls visit.operator()<T>() with the unsigned type of an element's size.
HWY_INLINE void with_bits(Dtype dtype, auto visit) {
  switch (info(dtype).block_bytes) {
    case 1: visit.template operator()<std::uint8_t>(); break;
    case 2: visit.template operator()<std::uint16_t>(); break;
    case 4: visit.template operator()<std::uint32_t>(); break;
    default: visit.template operator()<std::uint64_t>();
  }
}

HWY_INLINE Dtype shared_dtype(const Mapping& mapping) {
  bool is_shared = true;
  for (int index = 0; index < 3 && mapping.operands[index]; ++index) {
    is_shared &= mapping.read_as[index] == mapping.written_as;
  }
  return is_shared ? mapping.written_as : mixed;
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
