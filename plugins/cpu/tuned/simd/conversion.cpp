// Casts of runs and of sheets, through which all other kernels read and write awkward views.
#include "tuned/simd/tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

template <class T>
HWY_INLINE void repeat(const std::byte* element, std::byte* to, int64_t count) {
  constexpr hn::ScalableTag<T> d;
  constexpr auto width = static_cast<int64_t>(hn::MaxLanes(d));
  const auto values = hn::Set(d, sdk::load<T>(element));
  for (; count > width; count -= width, to += width * sizeof(T)) {
    store(values, d, to);
  }
  store(values, d, to, static_cast<int>(count));
}

/// Elements of one dtype, with any steps.
template <class T>
HWY_INLINE void move(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
                     int64_t count) {
  constexpr int64_t size = sizeof(T);
  int64_t index = 0;
#if TY_REAL_VECTORS
  // One of each pair. The last vector is left out, since it would read past the last element.
  constexpr hn::ScalableTag<T> d;
  constexpr auto width = static_cast<int64_t>(hn::MaxLanes(d));
  for (; from_step == 2 && to_step == 1 && index + width < count; index += width) {
    const std::byte* const pairs = from + (2 * index * size);
    store(hn::ConcatEven(d, load(d, pairs + (width * size)), load(d, pairs)), d,
          to + (index * size));
  }
#endif
#pragma GCC unroll 4
  for (; index < count; ++index) {
    std::memcpy(to + (index * to_step * size), from + (index * from_step * size), size);
  }
}

/// Rows of adjacent elements.
HWY_INLINE void convert_floats(const Sheet& from, const Sheet& to, int64_t rows, int64_t columns) {
  const auto loop = [&](Strip in, Strip out) TY_LAMBDA {
    const int64_t from_stride = from.apart * (in.dtype == f32 ? 4 : 2);
    const int64_t to_stride = to.apart * (out.dtype == f32 ? 4 : 2);
    for (int64_t row = 0; row < rows; ++row, in.data += from_stride, out.data += to_stride) {
      for_pairs(columns, [&](int64_t index, auto part) TY_LAMBDA {
        AnyFloat::write(AnyFloat::read(in, index, part), out, index, part);
      });
    }
  };
  // The commonest casts have so little to do that looking at the dtypes would show.
  if (from.dtype == bf16 && to.dtype == f32) {
    loop({from.data, bf16}, {to.data, f32});
  } else if (from.dtype == f32 && to.dtype == bf16) {
    loop({from.data, f32}, {to.data, bf16});
  } else {
    loop({from.data, from.dtype}, {to.data, to.dtype});
  }
}

/// To i32 or to bool. False for any other.
bool convert_from_floats([[maybe_unused]] const Run& from, [[maybe_unused]] const Run& to,
                         [[maybe_unused]] int64_t count) {
#if TY_REAL_VECTORS
  const Strip in{from.data, from.dtype};
  std::byte* const out = to.data;
  const auto loop = [&](auto put) TY_LAMBDA {
    for_pairs(count, [&](int64_t index, auto part) TY_LAMBDA {
      const Pair values = AnyFloat::read(in, index, part);
      put(values.a, index, part);
      put(values.b, index + lanes, part - lanes);
    });
    return true;
  };
  if (to.dtype == i32) {  // Highway's conversion saturates
    return loop([&](Floats x, int64_t index, auto part) TY_LAMBDA {
      store(hn::ConvertTo(di, hn::IfThenZeroElse(hn::IsNaN(x), x)), di, out + (4 * index), part);
    });
  }
  if (to.dtype == boolean) {
    return loop([&](Floats x, int64_t index, auto part) TY_LAMBDA {
      const Ints truth =
          hn::IfThenZeroElse(hn::RebindMask(di, hn::Eq(x, splat(0))), hn::Set(di, 1));
      store(hn::DemoteTo(byte_a_lane, truth), byte_a_lane, out + index, part);
    });
  }
#endif
  return false;
}

/// Between dtypes that have a vector loop, by way of adjacent elements.
HWY_NOINLINE void convert_through_buffers(const Run& from, const Run& to, int64_t count) {
  constexpr int64_t capacity = 512;
  alignas(64) std::array<std::array<std::byte, capacity * sizeof(float)>, 2> buffers;
  for (int64_t done = 0; done < count; done += capacity) {
    const int64_t length = std::min(capacity, count - done);
    const Run source = from.step == 1 ? from.after(done) : Run{buffers[0].data(), from.dtype};
    const Run target = to.step == 1 ? to.after(done) : Run{buffers[1].data(), to.dtype};
    if (from.step != 1) {
      convert(from.after(done), source, length);
    }
    convert(source, target, length);
    if (to.step != 1) {
      convert(target, to.after(done), length);
    }
  }
}

/// Up to `lanes` rows and columns, from a source whose columns are adjacent to a target whose rows
/// are. Strides are in bytes.
template <class T>
HWY_INLINE void turn_square(const std::byte* from, int64_t from_stride, std::byte* to,
                            int64_t to_stride, auto rows, auto columns) {
  constexpr hn::Rebind<T, decltype(du)> d;
  std::array<Words, lanes> square;
  unrolled<lanes>([&](auto at) TY_LAMBDA {
    const auto column = columns > at ? load(d, from + (at * from_stride), rows) : hn::Zero(d);
    if constexpr (sizeof(T) == 4) {
      square[at] = column;
    } else {
      square[at] = hn::PromoteTo(du, column);
    }
  });
  transpose(square);
  unrolled<lanes>([&](auto at) TY_LAMBDA {
    if (!(rows > at)) {
      return;
    }
    if constexpr (sizeof(T) == 4) {
      store(square[at], d, to + (at * to_stride), columns);
    } else {
      store(hn::DemoteTo(d, hn::BitCast(di, square[at])), d, to + (at * to_stride), columns);
    }
  });
}

template <class T>
HWY_NOINLINE void turn(const Sheet& from, const Sheet& to, int64_t rows, int64_t columns) {
  constexpr int64_t size = sizeof(T);
  const int64_t from_stride = from.step * size;
  const int64_t to_stride = to.apart * size;
  for (int64_t top = 0; top < rows; top += lanes) {
    const std::byte* source = from.data + (top * size);
    std::byte* target = to.data + (top * to_stride);
    for (int64_t left = 0; left < columns;
         left += lanes, source += lanes * from_stride, target += lanes * size) {
      if (top + lanes <= rows && left + lanes <= columns) {
        turn_square<T>(source, from_stride, target, to_stride, Whole{}, Whole{});
      } else {
        turn_square<T>(source, from_stride, target, to_stride, static_cast<int>(rows - top),
                       static_cast<int>(columns - left));
      }
    }
  }
}

/// A sheet of one dtype, whose target is best written along its rows.
template <class T>
HWY_INLINE void move_sheet(const Sheet& from, const Sheet& to, int64_t rows, int64_t columns) {
  constexpr int64_t size = sizeof(T);
  const auto each_row = [&, source = from.data, target = to.data, from_stride = from.apart * size,
                         to_stride = to.apart * size](auto copy) TY_LAMBDA {
    for (int64_t row = 0; row < rows; ++row) {
      copy(source + (row * from_stride), target + (row * to_stride));
    }
  };
  // Only AVX-512 reads and writes a part of a vector quickly.
  const bool fills_vectors = TY_AVX512 || std::min(rows, columns) >= lanes;
  if constexpr (TY_REAL_VECTORS && (size == 2 || size == 4)) {
    if (to.step == 1 && from.apart == 1 && std::abs(from.step) > 1 && fills_vectors) {
      turn<T>(from, to, rows, columns);
      return;
    }
  }
  if (to.step == 1 && from.step == 0 && fills_vectors) {
    each_row([&](const std::byte* in, std::byte* out) TY_LAMBDA { repeat<T>(in, out, columns); });
  } else if (to.step == 1 && from.step == 1 && (TY_AVX512 || columns >= 8)) {
    each_row([&](const std::byte* in, std::byte* out)
                 TY_LAMBDA { copy_bytes(in, out, columns * size); });
  } else if (columns < std::min<int64_t>(rows, 16)) {
    for (int64_t column = 0; column < columns; ++column) {
      move<T>(from.after(column).data, from.apart, to.after(column).data, to.apart, rows);
    }
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      convert(from.row(row), to.row(row), columns);
    }
  }
}

Sheet turned(const Sheet& sheet) { return {{sheet.data, sheet.dtype, sheet.apart}, sheet.step}; }

HWY_NOINLINE void convert_sheet_through_buffers(const Sheet& from, const Sheet& to, int64_t rows,
                                                int64_t columns) {
  alignas(64) std::array<SheetBuffer, 2> buffers;
  const bool joins = columns < pair_length;
  const Sheet source = itself_or(buffers[0], from, from.dtype, columns, joins);
  const Sheet target = itself_or(buffers[1], to, to.dtype, columns, joins);
  if (source.data != from.data) {
    convert_sheet(from, source, rows, columns);
  }
  if (source.is_dense(columns) && target.is_dense(columns)) {
    convert(source, target, rows * columns);
  } else if (is_vector_float(from.dtype) && is_vector_float(to.dtype)) {
    convert_floats(source, target, rows, columns);
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      convert(source.row(row), target.row(row), columns);
    }
  }
  if (target.data != to.data) {
    convert_sheet(target, to, rows, columns);
  }
}

}  // namespace

void convert(const Run& from, const Run& to, int64_t count) {
  const bool are_adjacent = from.step == 1 && to.step == 1;
  const bool reads_floats = is_vector_float(from.dtype);
  if (are_adjacent && reads_floats && is_vector_float(to.dtype) &&
      (from.dtype != to.dtype || (from.dtype == f32 && count <= 256))) {
    convert_floats({from, 0}, {to, 0}, 1, count);
  } else if (from.step == 0 && to.step == 1 && count >= lanes) {
    alignas(8) std::array<std::byte, 8> element;
    convert_any(from, {element.data(), to.dtype}, 1);
    with_bits(to.dtype, [&]<class T>() TY_LAMBDA { repeat<T>(element.data(), to.data, count); });
  } else if (!are_adjacent && from.dtype == to.dtype) {
    with_bits(to.dtype,
              [&]<class T>() TY_LAMBDA { move<T>(from.data, from.step, to.data, to.step, count); });
  } else if (!are_adjacent && reads_floats && info(to.dtype).block_bytes <= 4 && count >= lanes) {
    convert_through_buffers(from, to, count);
  } else if (!are_adjacent || !reads_floats || !convert_from_floats(from, to, count)) {
    convert_any(from, to, count);
  }
}

void convert_sheet(const Sheet& from, const Sheet& to, int64_t rows, int64_t columns) {
  if (to.step != 1 && to.apart == 1) {
    // NOLINTNEXTLINE(readability-suspicious-call-argument)
    convert_sheet(turned(from), turned(to), columns, rows);
  } else if (from.dtype != to.dtype) {
    convert_sheet_through_buffers(from, to, rows, columns);
  } else {
    with_bits(to.dtype, [&]<class T>() TY_LAMBDA { move_sheet<T>(from, to, rows, columns); });
  }
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
