// The dense dtypes, four elements at a time, and the SDK's rule for converting among them.
//
// A dtype is always a specialization constant, so only its own branches are left. Narrow floats
// are rounded by arithmetic, since Vulkan leaves the rounding of its own conversions open.
#ifndef DENSE_GLSL
#define DENSE_GLSL

#include "launch.glsl"

const uint BOOL = 0, U8 = 1, I8 = 2, I16 = 3, I32 = 4, U32 = 5, I64 = 6;
const uint F8_E4M3 = 7, F8_E5M2 = 8, F16 = 9, BF16 = 10, F32 = 11, F64 = 12;

// Elements as they are stored, each in the low bits of its component.
#define Bits u64vec4

bool is_float(uint dtype) { return dtype >= F8_E4M3; }

// The size of an element is 1 << size_bits bytes. This holds two bits for each dtype.
uint size_bits(uint dtype) { return (0x3943a40u >> (2 * dtype)) & 3; }

// The nearest magnitude with this many bits after the point, and this least exponent. Adding a float
// whose last place is the one wanted does the rounding.
vec4 shortened(vec4 values, uint mantissa, int least_exponent) {
  const uvec4 bits = floatBitsToUint(values);
  const uvec4 power = clamp(bits & 0x7f800000u, uint(127 + least_exponent) << 23, 0x50000000u);
  const vec4 anchor = uintBitsToFloat(power + ((23 - mantissa) << 23));
  precise vec4 size = (abs(values) + anchor) - anchor;
  return size;
}

// Of the bits of f32s. A NaN whose payload reaches into the lower half may be lost.
vec4 nearest_bf16(uvec4 bits) {
  return uintBitsToFloat((bits + 0x7fffu + ((bits >> 16) & 1u)) & 0xffff0000u);
}

// To the nearest value of a float dtype, with ties to even.
vec4 rounded(vec4 values, uint dtype) {
  const uvec4 bits = floatBitsToUint(values);
  if (dtype == BF16) {
    return nearest_bf16(mix(bits, uvec4(0x7fff0000u), isnan(values)));
  }
  if (dtype >= F32) {
    return values;
  }
  const float largest = dtype == F16 ? 65504 : (dtype == F8_E5M2 ? 57344 : 448);
  vec4 size = shortened(values, dtype == F16 ? 10 : (dtype == F8_E5M2 ? 2 : 3),
                        dtype == F8_E4M3 ? -6 : -14);
  size = mix(size, vec4(dtype == F8_E4M3 ? largest : INFINITY), greaterThan(size, vec4(largest)));
  return uintBitsToFloat(floatBitsToUint(size) | (bits & 0x80000000u));
}

vec4 from_halves(uvec4 bits) {
  return vec4(unpackHalf2x16(bits.x).x, unpackHalf2x16(bits.y).x, unpackHalf2x16(bits.z).x,
              unpackHalf2x16(bits.w).x);
}

// Of values that f16 holds exactly.
uvec4 to_halves(vec4 values) {
  const uvec2 pairs = uvec2(packHalf2x16(values.xy), packHalf2x16(values.zw));
  return (pairs.xxyy >> uvec4(0, 16, 0, 16)) & 0xffffu;
}

// A driver may flush the subnormals of those two. The f16 unit of a block of small weights often is
// one, and the whole block would then be lost.
float unit_from_half(uint bits) {
  const uint tiny = floatBitsToUint(float(bits & 0x3ffu) * (1.0 / (1 << 24))) | (bits & 0x8000u) << 16;
  return (bits & 0x7c00u) == 0 ? uintBitsToFloat(tiny) : unpackHalf2x16(bits).x;
}

// Of a unit that is not negative.
uint unit_to_half(float unit) {
  const vec4 nearest = rounded(vec4(unit), F16);
  return nearest.x < 1.0 / (1 << 14) ? uint(nearest.x * (1 << 24)) : to_halves(nearest).x;
}

// Of a bool or an integer dtype.
i64vec4 to_integers(Bits bits, uint dtype) {
  const uvec4 low = uvec4(bits);
  if (dtype == BOOL) {
    return i64vec4(min(low, 1u));
  }
  if (dtype == I8 || dtype == I16 || dtype == I32) {
    const int spare = 32 - (8 << size_bits(dtype));
    const ivec4 value = (ivec4(low) << spare) >> spare;
    // Mesa 22 takes an int that was widened by a conversion for never negative.
    return i64vec4(Bits(uvec4(value >> 31)) << 32 | Bits(uvec4(value)));
  }
  return i64vec4(bits);
}

// Of any dtype but f64.
vec4 to_floats(Bits bits, uint dtype) {
  const uvec4 low = uvec4(bits);
  if (dtype == F32 || dtype == BF16) {
    return uintBitsToFloat(dtype == F32 ? low : low << 16);
  }
  if (dtype == F16 || dtype == F8_E5M2) {
    return from_halves(dtype == F16 ? low : low << 8);
  }
  if (dtype == F8_E4M3) {  // as an f16 it is 256 times too small
    const vec4 values = from_halves(((low & 0x80u) << 8) | ((low & 0x7fu) << 7)) * 256;
    return mix(values, vec4(NAN), equal(low & 0x7fu, uvec4(0x7f)));
  }
  const i64vec4 whole = to_integers(bits, dtype);
  return dtype == I64 ? vec4(whole) : (dtype == U32 ? vec4(low) : vec4(ivec4(whole)));
}

// Of values that the float dtype holds exactly.
Bits encoded(vec4 values, uint dtype) {
  if (dtype == F32 || dtype == BF16) {
    return Bits(floatBitsToUint(values) >> (dtype == F32 ? 0 : 16));
  }
  if (dtype == F8_E4M3) {
    const uvec4 halves = to_halves(values * (1.0 / 256));
    return Bits(mix(((halves >> 8) & 0x80u) | ((halves >> 7) & 0x7fu), uvec4(0x7f), isnan(values)));
  }
  return Bits(to_halves(values) >> (dtype == F16 ? 0 : 8));
}

// To a float dtype other than f64.
Bits narrowed(vec4 values, uint dtype) { return encoded(rounded(values, dtype), dtype); }

// To any dtype but f64. Integers saturate.
Bits from_integers(i64vec4 values, uint dtype) {
  if (is_float(dtype)) {
    return narrowed(vec4(values), dtype);
  }
  if (dtype == BOOL) {
    return Bits(notEqual(values, i64vec4(0)));
  }
  if (dtype == I64) {
    return Bits(values);
  }
  const int64_t range = 1l << (8 << size_bits(dtype));
  const int64_t lowest = dtype == U8 || dtype == U32 ? 0l : -(range >> 1);
  return Bits(clamp(values, i64vec4(lowest), i64vec4(lowest + range - 1)));
}

// To any dtype but f64. Integers truncate and saturate, and take NaN as 0.
Bits from_floats(vec4 values, uint dtype) {
  if (is_float(dtype)) {
    return narrowed(values, dtype);
  }
  if (dtype == BOOL) {
    return Bits(notEqual(floatBitsToUint(values) << 1, uvec4(0)));
  }
  const float bound = 9223372036854775808.0;
  const bvec4 is_past = greaterThanEqual(values, vec4(bound));
  values = mix(mix(max(values, -bound), vec4(0), isnan(values)), vec4(0), is_past);
  return from_integers(mix(i64vec4(values), i64vec4(0x7fffffffffffffffl), is_past), dtype);
}

// The `cast` op. f64 can only stay as it is.
Bits cast_bits(Bits bits, uint from, uint to) {
  if (from == to) {
    return bits;
  }
  return is_float(from) ? from_floats(to_floats(bits, from), to)
                        : from_integers(to_integers(bits, from), to);
}

#endif
