// fill, and arange over whole numbers.
#version 460
#include "rows.glsl"

layout(constant_id = 7) const bool counts = false;

PARAMETERS {
  Rows rows;
  Sweep sweep;
  int64_t start, stride;  // for fill, `start` is the element's bits
};

#include "locate.glsl"

void enter(int64_t row, bool is_first) {}

Bits compute(Piece piece) {
  const i64vec4 values = start + (piece.column + i64vec4(0, 1, 2, 3)) * stride;
  return counts ? from_integers(values, dtype_of(lines[0])) : Bits(start);
}

#include "sweep.glsl"
