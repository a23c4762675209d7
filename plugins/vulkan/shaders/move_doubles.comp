// Casts from and to f64.
#version 460
#include "doubles.glsl"

Bits converted(Bits bits, uint from, uint to) { return from_doubles(to_doubles(bits, from), to); }

#include "move.glsl"
