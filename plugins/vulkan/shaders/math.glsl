// Functions of floats, right to a few parts in ten million. Vulkan promises its own sin to only
// three digits, and leaves infinities, NaN and results near zero open.
#ifndef MATH_GLSL
#define MATH_GLSL

#include "launch.glsl"

const float LN_2 = 0.69314718056, LOG2_E = 1.44269504089;

bvec4 below(vec4 values, float bound) { return lessThan(values, vec4(bound)); }
bvec4 equals(vec4 values, float value) { return equal(values, vec4(value)); }
vec4 keeping_nan(vec4 values, vec4 source) { return mix(values, source, isnan(source)); }

vec4 with_sign_of(vec4 size, vec4 signed) {
  return uintBitsToFloat(floatBitsToUint(size) | (floatBitsToUint(signed) & 0x80000000u));
}

// A device divides by multiplying with a reciprocal, which vanishes from 2^126 on.
vec4 divided(vec4 a, vec4 b) {
  const vec4 scale = mix(vec4(0.125), vec4(1), below(abs(b), 1e37));
  precise vec4 top = a * scale, bottom = b * scale;
  return top / bottom;
}

vec4 square_root(vec4 x) {
  const vec4 root = mix(sqrt(x), x, equal(x, x + x));  // zeros and infinities
  return mix(root, vec4(NAN), below(x, 0));
}

vec4 inverse_root(vec4 x) {
  vec4 root = mix(inversesqrt(x), vec4(0), equals(x, INFINITY));
  root = mix(root, with_sign_of(vec4(INFINITY), x), equals(x, 0));
  return mix(root, vec4(NAN), below(x, 0));
}

// 2^(whole + part), for a whole number within ±250 and a small part. Two factors reach further
// than one float's exponent does.
vec4 power_of_two(vec4 whole, vec4 part) {
  const ivec4 first = ivec4(whole) >> 1, second = ivec4(whole) - first;
  precise vec4 power =
      exp2(part) * intBitsToFloat((first + 127) << 23) * intBitsToFloat((second + 127) << 23);
  return power;
}

vec4 exponential(vec4 x) {
  const vec4 held = clamp(x, -120, 120);
  const vec4 whole = roundEven(held * LOG2_E);
  precise vec4 rest = (held - whole * 0.693359375) + whole * 2.12194440e-4;  // ln 2, in two parts
  return keeping_nan(power_of_two(whole, rest * LOG2_E), x);
}

// Splits a positive x into 2^whole times a number near 1, and gives that number's logarithm.
vec4 split_logarithm(vec4 x, out vec4 whole) {
  const ivec4 exponent = (floatBitsToInt(x) - 0x3f3504f3) >> 23;  // counted from sqrt(1/2)
  const vec4 near_one = intBitsToFloat(floatBitsToInt(x) - (exponent << 23));
  const vec4 z = (near_one - 1) / (near_one + 1), s = z * z;
  whole = vec4(exponent);
  return z * (2 + s * (2.0 / 3 + s * (2.0 / 5 + s * (2.0 / 7 + s * (2.0 / 9)))));
}

vec4 logarithm(vec4 x) {
  vec4 whole;
  vec4 values = split_logarithm(x, whole);
  values = mix(x, values + whole * LN_2, below(x, INFINITY));
  return mix(mix(values, vec4(-INFINITY), equals(x, 0)), vec4(NAN), below(x, 0));
}

// a^b for positive finite a and finite b. b times a's exponent is taken in two exact parts.
vec4 positive_power(vec4 a, vec4 b) {
  vec4 exponent;
  const vec4 part = split_logarithm(a, exponent) * LOG2_E;
  const vec4 high = uintBitsToFloat(floatBitsToUint(b) & 0xfffff000u);
  const vec4 rough = b * (exponent + part);
  const vec4 whole = roundEven(clamp(rough, -200, 200));
  precise vec4 rest = ((high * exponent - whole) + (b - high) * exponent) + b * part;
  return power_of_two(whole, mix(vec4(0), rest, below(abs(rough), 200)));
}

// As C's pow. Small whole powers multiply, so that 3^2 is 9.
float power(float a, float b) {
  if (b == 0 || a == 1 || (a == -1 && isinf(b))) {
    return 1;
  }
  const bool is_whole = floor(b) == b;
  if (isnan(a) || isnan(b) || (a < 0 && !isinf(a) && !is_whole)) {
    return NAN;
  }
  float size = positive_power(vec4(abs(a)), vec4(b)).x;
  if (a == 0 || isinf(a) || isinf(b)) {
    size = (abs(a) > 1) == (b > 0) ? INFINITY : 0;
  } else if (is_whole && b > 0 && b < 32) {
    float square = abs(a);
    size = 1;
    [[unroll]] for (uint bit = 1; bit < 32; bit *= 2, square *= square) {
      size *= (uint(b) & bit) != 0 ? square : 1;
    }
  }
  const bool is_odd = is_whole && floor(b / 2) != b / 2;
  return is_odd ? with_sign_of(vec4(size), vec4(a)).x : size;
}

// The fraction of a turn in an angle of at least 2^-8, in units of 2^-64. Only a window of the
// bits of 1/(2 pi) can reach those places.
uint64_t turn_of(float size) {
  const uint64_t words[4] = {0ul, 0x28be60db9391054aul, 0x7f09d5f47d4d3770ul, 0x36d8a5664f10e410ul};
  const uint bits = floatBitsToUint(size);
  const uint start = max(bits >> 23, 119) - 86;
  const uint shift = start % 64;
  const uint64_t high = start < 64 ? words[0] : (start < 128 ? words[1] : words[2]);
  const uint64_t low = start < 64 ? words[1] : (start < 128 ? words[2] : words[3]);
  return ((high << shift) | (low >> 1 >> (63 - shift))) * ((bits & 0x7fffffu) | 0x800000u);
}

// sin(size + quarters * pi/2), for a size that is not negative.
float sine_after(float size, uint quarters) {
  float angle = size;
  if (size > 0.75) {
    const uint64_t turn = turn_of(size);
    quarters += uint((turn + (1ul << 61)) >> 62);
    angle = float(int64_t(turn << 2)) * (1.57079632679 / 18446744073709551616.0);
  }
  const float s = angle * angle;
  const float sine = angle * (1 + s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s / 362880))));
  const float cosine = 1 + s * (-0.5 + s * (1.0 / 24 + s * (-1.0 / 720 + s / 40320)));
  const float value = (quarters & 1) != 0 ? cosine : sine;
  return size < INFINITY ? ((quarters & 2) != 0 ? -value : value) : NAN;
}

vec4 sines_after(vec4 x, uvec4 quarters) {
  x = abs(x);
  return vec4(sine_after(x.x, quarters.x), sine_after(x.y, quarters.y), sine_after(x.z, quarters.z),
              sine_after(x.w, quarters.w));
}

vec4 sine(vec4 x) { return sines_after(x, floatBitsToUint(x) >> 31 << 1); }
vec4 cosine(vec4 x) { return sines_after(x, uvec4(1)); }

// exp2 is off by about 2^-22 times its argument, which matters only where the sum does not.
vec4 sigmoid(vec4 x) { return 1 / (1 + exp2(-LOG2_E * x)); }

// The polynomials below interpolate at Chebyshev points.

vec4 hyperbolic_tangent(vec4 x) {
  const vec4 s = x * x;
  const vec4 near =
      x * (1 + s * (-0.333330679 + s * (0.133247505 + s * (-0.0529842388 + s * 0.0171313444))));
  return mix(with_sign_of(2 * sigmoid(2 * abs(x)) - 1, x), near, below(s, 0.25));
}

// 1 - erf(size), for a size that is not negative.
vec4 error_tail(vec4 size) {
  const vec4 t = 1 / (1 + size / 2);
  vec4 factor = -0.0334393151 + t * (0.288161675 + t * (-0.496132146 + t * (0.288913726 - t * 0.0599588356)));
  factor = 0.282081728 + t * (0.282463427 + t * (0.242426157 + t * (0.20548354 + t * factor)));
  return t * factor * exp2(-LOG2_E * size * size);
}

vec4 error_function(vec4 x) {
  const vec4 s = x * x;
  const vec4 factor = 0.112803167 + s * (-0.0267150542 + s * (0.00492176203 - s * 0.000564805987));
  return mix(with_sign_of(1 - error_tail(abs(x)), x), x * (1.12837913 + s * (-0.376123438 + s * factor)),
             below(s, 1));
}

// It avoids 1 + erf, which cancels for negative x.
vec4 gelu(vec4 x) {
  const vec4 tail = error_tail(abs(x) * 0.70710678119) / 2;
  return x * mix(1 - tail, tail, below(x, 0));
}

#endif
