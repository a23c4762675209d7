// The elementwise ops on floats, in f32.
#version 460
#include "formulas.glsl"
#include "math.glsl"

vec4 operand(uint index, Piece piece) {
  const Line line = lines[index + 1];
  if (!is_given(line)) {
    return vec4(intBitsToFloat(int(scalars[index])));
  }
  const vec4 values = load_floats(line, piece);
  return dtype_of(line) == working ? values : rounded(values, working);
}

vec4 maximum(vec4 a, vec4 b) { return keeping_nan(mix(b, a, greaterThan(a, b)), a); }
vec4 minimum(vec4 a, vec4 b) { return keeping_nan(mix(b, a, lessThan(a, b)), a); }

vec4 apply(vec4 a, vec4 b, vec4 c) {
  switch (formula) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return divided(a, b);
    case POW: return vec4(power(a.x, b.x), power(a.y, b.y), power(a.z, b.z), power(a.w, b.w));
    case MAXIMUM: return maximum(a, b);
    case MINIMUM: return minimum(a, b);
    case WHERE: return mix(b, c, equals(a, 0));
    case CLAMP: return minimum(maximum(a, b), c);
    case NEG: return -a;
    case ABS: return abs(a);
    case SIGN: return vec4(greaterThan(a, vec4(0))) - vec4(below(a, 0));
    case FLOOR: return floor(a);
    case CEIL: return ceil(a);
    case ROUND: return roundEven(a);
    case SQUARE: return a * a;
    case RELU: return maximum(a, vec4(0));
    case RECIP: return 1 / a;
    case SQRT: return square_root(a);
    case RSQRT: return inverse_root(a);
    case EXP: return exponential(a);
    case LOG: return logarithm(a);
    case SIN: return sine(a);
    case COS: return cosine(a);
    case TANH: return hyperbolic_tangent(a);
    case ERF: return error_function(a);
    case SIGMOID: return sigmoid(a);
    case SILU: return a * sigmoid(a);
    case GELU: return gelu(a);
    default: return a * sigmoid(1.5957691216 * (a + 0.044715 * a * a * a));
  }
}

Bits compute(Piece piece) {
  const vec4 a = operand(0, piece), b = operand(1, piece);
  switch (formula) {
    COMPARISONS(a, b);
    default: return narrowed(apply(a, b, operand(2, piece)), dtype_of(lines[0]));
  }
}

#include "sweep.glsl"
