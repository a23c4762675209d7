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

Term step_result(vec4 values, Term a, Term b) {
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
