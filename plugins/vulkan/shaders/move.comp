// Copies of any dtype, and casts that leave f64 out.
#version 460
#include "dense.glsl"

Bits converted(Bits bits, uint from, uint to) { return cast_bits(bits, from, to); }

#include "move.glsl"
