// The elementwise ops on integers. They work in 64 bits, and keep the low ones.
#version 460
#include "formulas.glsl"

i64vec4 operand(uint index, Piece piece) {
  const Line line = lines[index + 1];
  return is_given(line) ? load_integers(line, piece) : i64vec4(scalars[index]);
}

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) {
    return 0l;
  }
  int64_t result = 1;
  for (uint64_t bits = uint64_t(exponent); bits != 0; bits >>= 1, base *= base) {
    result *= (bits & 1ul) != 0 ? base : 1l;
  }
  return result;
}

i64vec4 apply(i64vec4 a, i64vec4 b, i64vec4 c) {
  switch (formula) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case POW: return i64vec4(power(a.x, b.x), power(a.y, b.y), power(a.z, b.z), power(a.w, b.w));
    case MAXIMUM: return max(a, b);
    case MINIMUM: return min(a, b);
    case WHERE: return mix(b, c, equal(a, i64vec4(0)));
    case CLAMP: return min(max(a, b), c);
    case NEG: return -a;
    case ABS: return abs(a);
    case SIGN: return clamp(a, i64vec4(-1), i64vec4(1));
    case SQUARE: return a * a;
    case RELU: return max(a, i64vec4(0));
    default: return a;  // the roundings
  }
}

Bits compute(Piece piece) {
  const i64vec4 a = operand(0, piece), b = operand(1, piece);
  switch (formula) {
    COMPARISONS(a, b);
    default: {
      const i64vec4 values = apply(a, b, operand(2, piece));
      return dtype_of(lines[0]) == BOOL ? from_integers(values, BOOL) : Bits(values);
    }
  }
}

#include "sweep.glsl"
