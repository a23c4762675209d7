// Copies of any dtype, and casts that leave f64 out.
#version 460
#include "dense.glsl"

Bits converted(Bits bits, uint from, uint to) {
  if (from == to) {
    return bits;
  }
  return is_float(from) ? from_floats(to_floats(bits, from), to)
                        : from_integers(to_integers(bits, from), to);
}

#include "move.glsl"
