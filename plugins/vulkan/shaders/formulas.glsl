// The elementwise ops, in the order of the SDK's list, and what their two shaders share. View 0 is
// the result, and an operand that is absent is a scalar.
#include "rows.glsl"

const uint ADD = 0, SUB = 1, MUL = 2, DIV = 3, POW = 4, MAXIMUM = 5, MINIMUM = 6;
const uint EQ = 7, NE = 8, LT = 9, LE = 10, GT = 11, GE = 12, WHERE = 13, CLAMP = 14;
const uint NEG = 15, ABS = 16, SIGN = 17, FLOOR = 18, CEIL = 19, ROUND = 20, SQUARE = 21, RELU = 22;
const uint RECIP = 23, SQRT = 24, RSQRT = 25, EXP = 26, LOG = 27, SIN = 28, COS = 29, TANH = 30;
const uint ERF = 31, SIGMOID = 32, SILU = 33, GELU = 34, GELU_TANH = 35;

layout(constant_id = 7) const uint formula = ADD;
layout(constant_id = 8) const uint working = F32;

PARAMETERS {
  Rows rows;
  Sweep sweep;
  int64_t scalars[3];  // integers, or the bits of floats
};

#include "locate.glsl"

void enter(int64_t row, bool is_first) {}

// GLSL has no generic functions.
#define COMPARISONS(a, b)                                 \
  case EQ: return Bits(equal(a, b));                      \
  case NE: return Bits(not(equal(a, b)));                 \
  case LT: return Bits(lessThan(a, b));                   \
  case LE: return Bits(lessThanEqual(a, b));              \
  case GT: return Bits(greaterThan(a, b));                \
  case GE: return Bits(greaterThanEqual(a, b))
