// Up to six views of one shape, as rows: kernels/rows.hpp. Specialization constants 0 to 5 are
// their forms. A shader has `Rows rows` among its parameters, and then includes locate.glsl.
#ifndef ROWS_GLSL
#define ROWS_GLSL

#include "line.glsl"

const uint MOST_VIEWS = 6, MOST_AXES = 8;

layout(constant_id = 0) const uint form_0 = 0;
layout(constant_id = 1) const uint form_1 = 0;
layout(constant_id = 2) const uint form_2 = 0;
layout(constant_id = 3) const uint form_3 = 0;
layout(constant_id = 4) const uint form_4 = 0;
layout(constant_id = 5) const uint form_5 = 0;

struct Rows {
  int64_t count, width;
  uint64_t bases[MOST_VIEWS];
  int64_t firsts[MOST_VIEWS], steps[MOST_VIEWS];
  int64_t axes;  // that count the rows, from the innermost
  int64_t extents[MOST_AXES];
  int64_t strides[MOST_AXES][MOST_VIEWS];
};

// How sweep.glsl lays its threads over the rows.
struct Sweep {
  int64_t lane_bits;  // 1 << lane_bits threads lie along a row
  int64_t spans;      // workgroups to a row
};

#endif
