// The steps of the modulation formulas, each rounded to the promoted dtype of its operands.
#include "line.glsl"

struct Term {
  vec4 values;
  uint dtype;  // f16, bf16 or f32
};

Term term(Line line, Piece piece) { return Term(load_floats(line, piece), dtype_of(line)); }

Term cast_term(Term given, uint dtype) {
  return Term(given.dtype == dtype ? given.values : rounded(given.values, dtype), dtype);
}

// A NaN that comes of two bf16s has a payload of theirs or the device's own, of which only the
// positive one of all ones would carry into the sign.
Term step_result(vec4 values, Term a, Term b) {
  if (a.dtype == BF16 && b.dtype == BF16) {
    return Term(nearest_bf16(uvec4(min(floatBitsToInt(values), 0x7fff0000))), BF16);
  }
  return cast_term(Term(values, F32), a.dtype == b.dtype ? a.dtype : F32);
}

Term plus(Term a, Term b) {
  precise vec4 sum = a.values + b.values;
  return step_result(sum, a, b);
}

Term times(Term a, Term b) {
  precise vec4 product = a.values * b.values;
  return step_result(product, a, b);
}

Term modulated(Term x, Term scale, Term shift) {
  return plus(times(x, plus(scale, Term(vec4(1), scale.dtype))), shift);
}

Bits stored(Term given, uint dtype) { return encoded(cast_term(given, dtype).values, dtype); }
