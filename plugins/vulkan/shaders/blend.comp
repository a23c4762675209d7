// ada_values, modulate, gated_residual and the gated activations, each in one pass over memory.
#version 460
#include "math.glsl"
#include "rows.glsl"
#include "terms.glsl"

const uint ADA_VALUES = 0, MODULATE = 1, GATED_RESIDUAL = 2, SWIGLU = 3, GEGLU = 4;
layout(constant_id = 7) const uint formula = MODULATE;

PARAMETERS {
  Rows rows;
  Sweep sweep;
};

#include "locate.glsl"

void enter(int64_t row, bool is_first) {}

Bits compute(Piece piece) {
  const uint dtype = dtype_of(lines[0]);
  const Term a = term(lines[1], piece), b = term(lines[2], piece);
  if (formula == ADA_VALUES) {
    return stored(plus(cast_term(a, dtype), cast_term(b, dtype)), dtype);
  }
  if (formula >= SWIGLU) {
    const vec4 activated = formula == SWIGLU ? a.values * sigmoid(a.values) : gelu(a.values);
    return stored(times(cast_term(Term(activated, F32), a.dtype), b), dtype);
  }
  const Term c = term(lines[3], piece);
  return stored(formula == MODULATE ? modulated(a, b, c) : plus(a, times(b, c)), dtype);
}

#include "sweep.glsl"
