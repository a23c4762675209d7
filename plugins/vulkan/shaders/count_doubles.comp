// arange over reals, which is defined in f64.
#version 460
#include "doubles.glsl"
#include "rows.glsl"

layout(constant_id = 7) const bool is_whole = false;  // whole numbers, to be stored as f64

PARAMETERS {
  Rows rows;
  Sweep sweep;
  int64_t start, stride;  // the bits of f64s, unless whole
};

#include "locate.glsl"

void enter(int64_t row, bool is_first) {}

Bits compute(Piece piece) {
  const i64vec4 index = piece.column + i64vec4(0, 1, 2, 3);
  precise dvec4 reals = int64BitsToDouble(start) + dvec4(index) * int64BitsToDouble(stride);
  return from_doubles(is_whole ? dvec4(start + index * stride) : reals, dtype_of(lines[0]));
}

#include "sweep.glsl"
