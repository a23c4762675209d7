// f64, which only some devices have. A shader that mentions it runs on no other.
#include "dense.glsl"

dvec4 to_doubles(Bits bits, uint dtype) {
  if (dtype == F64) {
    return uint64BitsToDouble(bits);
  }
  return is_float(dtype) ? dvec4(to_floats(bits, dtype)) : dvec4(to_integers(bits, dtype));
}

Bits from_doubles(dvec4 values, uint dtype) {
  if (dtype == F64) {
    return doubleBitsToUint64(values);
  }
  if (is_float(dtype)) {
    return narrowed(vec4(values), dtype);
  }
  const Bits size = doubleBitsToUint64(values) & 0x7ffffffffffffffful;
  if (dtype == BOOL) {
    return Bits(notEqual(size, Bits(0)));
  }
  const bvec4 fits = lessThan(size, Bits(0x43e0000000000000ul));  // 2^63
  const i64vec4 bound = (doubleBitsToInt64(values) >> 63) ^ 0x7fffffffffffffffl;
  const i64vec4 unfit = mix(bound, i64vec4(0), greaterThan(size, Bits(0x7ff0000000000000ul)));
  return from_integers(mix(unfit, i64vec4(mix(dvec4(0), values, fits)), fits), dtype);
}
