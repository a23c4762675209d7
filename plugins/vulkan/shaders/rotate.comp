// rope and rotate. The views are the first and the second elements of the result's pairs, those of
// x, and then either positions and any frequencies, or cosines and sines.
//
// An angle is a fraction of a turn in 64 bits, so a position times a frequency wraps exactly, and a
// far position is as right as a near one, without f64.
#version 460
#include "math.glsl"
#include "rows.glsl"

layout(constant_id = 7) const bool is_rope = true;

PARAMETERS {
  Rows rows;
  Sweep sweep;
  uint64_t ratios[32];  // between the frequencies of pairs 2^index apart, as fractions
};

#include "locate.glsl"

const uint64_t RADIAN = 0x28be60db9391054aul;  // in turns
const float TURN = 6.28318530718 / 18446744073709551616.0;  // radians in a unit of a turn

int64_t whole_position;
float rest_of_position;

void enter(int64_t row, bool is_first) {
  if (is_rope && is_float(dtype_of(lines[4]))) {
    const float position = read_float(lines[4], 0l);
    whole_position = int64_t(from_floats(vec4(position), I64).x);
    rest_of_position = position - trunc(position);
  } else if (is_rope) {
    whole_position = read_integer(lines[4], 0l);
    rest_of_position = 0;
  }
}

uint64_t times(uint64_t a, uint64_t b) {
  const u64vec2 x = u64vec2(unpackUint2x32(a)), y = u64vec2(unpackUint2x32(b));
  return x.y * y.y + (x.y * y.x >> 32) + (x.x * y.y >> 32);
}

// Of any finite frequency.
uint64_t rate_of(float frequency) {
  const uint bits = floatBitsToUint(abs(frequency));
  const uint lift = 119 - min(bits >> 23, 119);
  const uint64_t rate = turn_of(uintBitsToFloat(bits + (lift << 23))) >> min(lift, 63);
  return frequency < 0 ? -rate : rate;
}

vec4 angles_of(Piece piece) {
  uint64_t rate = RADIAN;
  vec4 given = vec4(0), angles;
  if (is_given(lines[5])) {
    given = load_floats(lines[5], piece);
  } else {
    for (uint bits = uint(piece.column); bits != 0; bits &= bits - 1) {
      rate = times(rate, ratios[findLSB(bits)]);
    }
  }
  [[unroll]] for (uint at = 0; at < 4; ++at, rate = times(rate, ratios[0])) {
    const uint64_t own = is_given(lines[5]) ? rate_of(given[at]) : rate;
    const float frequency = is_given(lines[5]) ? given[at] : float(rate) * TURN;
    angles[at] = float(int64_t(own * uint64_t(whole_position))) * TURN + rest_of_position * frequency;
  }
  return angles;
}

// It writes the second elements itself, so a thread must have only one piece.
Bits compute(Piece piece) {
  vec4 cosines, sines;
  if (is_rope) {
    const vec4 angles = angles_of(piece);
    cosines = cosine(angles);
    sines = sine(angles);
  } else {
    cosines = load_floats(lines[4], piece);
    sines = load_floats(lines[5], piece);
  }
  const vec4 x = load_floats(lines[2], piece), y = load_floats(lines[3], piece);
  put(lines[1], piece, narrowed(y * cosines + x * sines, dtype_of(lines[1])));
  return narrowed(x * cosines - y * sines, dtype_of(lines[0]));
}

#include "sweep.glsl"
