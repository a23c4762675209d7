// sum, mean, min, max, argmin and argmax: kernels/reductions.cpp. The views are x and the result.
//
// Each output owns some consecutive rows, and a team takes one part of their pieces. With several
// parts, a later launch merges them. Every order is fixed.
#version 460
#include "rows.glsl"

const uint SUM = 0, MEAN = 1, MIN = 2, MAX = 3, ARGMIN = 4, ARGMAX = 5;
layout(constant_id = 7) const uint goal = SUM;
layout(constant_id = 8) const bool reads_parts = false;
layout(constant_id = 9) const bool has_many_rows = false;  // to an output, which is then the only one

const bool adds = goal <= MEAN;
const bool reads_floats = (form_0 & 0xff) >= F8_E4M3;

// A sum of floats: its bits, in x. A sum of integers: those of their upper and lower halves.
// An extreme: a key that is greatest for the winner, and the index.
#define State i64vec2

layout(buffer_reference, buffer_reference_align = 16) buffer Parts { State state; };

PARAMETERS {
  Rows rows;
  int64_t outputs, parts;
  int64_t items;  // to an output: pieces, or the last launch's parts
  int64_t row_pieces;
  uint64_t earlier_parts, own_parts;
};

#include "locate.glsl"

const int64_t MOST = 0x7fffffffffffffffl;

float sum_in(State state) { return intBitsToFloat(int(state.x)); }
State sum_state(float sum) { return State(floatBitsToInt(sum), 0); }

State merged(State a, State b, uint how) {
  if (adds) {
    return reads_floats ? sum_state(sum_in(a) + sum_in(b)) : a + b;
  }
  return a.x > b.x || (a.x == b.x && a.y < b.y) ? a : b;
}

#include "team.glsl"

// Mesa 22 misreads a choice between constant vectors, so this chooses each component.
State nothing() {
  State state;
  state.x = adds ? 0l : ~MOST;
  state.y = adds ? 0l : MOST;
  return state;
}

// Integers in the order of the goal. NaN beats every number, and the two zeros tie.
ivec4 keys_of(vec4 values) {
  const ivec4 size = floatBitsToInt(values) & 0x7fffffff;
  const bool seeks_most = goal == MAX || goal == ARGMAX;
  const ivec4 keys = mix(size, -size, equal(floatBitsToUint(values) >> 31, uvec4(seeks_most ? 1u : 0u)));
  return mix(keys, ivec4(0x7fffffff), greaterThan(size, ivec4(0x7f800000)));
}

State state_of(Piece piece, int64_t index) {
  const bvec4 counts = within(piece);
  if (reads_floats) {
    const vec4 values = load_floats(lines[0], readable(piece));
    if (adds) {
      const vec4 terms = mix(vec4(0), values, counts);
      return sum_state((terms.x + terms.y) + (terms.z + terms.w));
    }
    const ivec4 keys = mix(ivec4(1 << 31), keys_of(values), counts);
    const int best = max(max(keys.x, keys.y), max(keys.z, keys.w));
    return State(best, index + (keys.x == best ? 0 : (keys.y == best ? 1 : (keys.z == best ? 2 : 3))));
  }
  const i64vec4 values = load_integers(lines[0], readable(piece));
  State state = nothing();
  [[unroll]] for (uint at = 0; at < 4; ++at) {
    const int64_t value = values[at];
    const State own = adds ? State(value >> 32, uint(value))
                           : State(goal == MAX || goal == ARGMAX ? value : ~value, index + at);
    state = counts[at] ? merged(state, own, goal) : state;
  }
  return state;
}

State item_state(int64_t own, int64_t item) {
  if (reads_parts) {
    return item < items ? Parts(earlier_parts + 16 * (own * items + item)).state : nothing();
  }
  int64_t row = 0;
  if (has_many_rows) {
    row = quotient(item, row_pieces);
    locate(item < items ? row : 0l);
  }
  const Piece piece = piece_at(item - row * row_pieces, item < items ? rows.width : 0l);
  return state_of(piece, row * rows.width + piece.column);
}

Bits result_of(State state, uint dtype) {
  if (goal >= ARGMIN) {
    return from_integers(i64vec4(state.y), dtype);
  }
  if (!adds) {
    const int64_t row = has_many_rows ? quotient(state.y, rows.width) : 0l;
    if (has_many_rows) {
      locate(row);
    }
    return Bits(fetch_one(lines[0], state.y - row * rows.width));
  }
  if (!is_float(dtype)) {
    return from_integers(i64vec4((state.x << 32) + state.y), dtype);
  }
  // The lower half lends to the upper, so that neither is large unless the sum is.
  const int64_t upper = state.x + ((state.y + 0x80000000l) >> 32);
  const float sum = reads_floats ? sum_in(state) : float(upper) * 4294967296.0 + float(int(state.y));
  const int64_t count = rows.width * (has_many_rows ? rows.count : 1l);
  return narrowed(vec4(goal == SUM ? sum : (count > 0 ? sum / float(count) : NAN)), dtype);
}

void main() {
  const int64_t part = quotient(team_index(), outputs);
  const int64_t own = team_index() - part * outputs;
  const int64_t stride = parts << team_bits;
  locate(own);
  State state = nothing();
  int64_t item = part < parts ? (part << team_bits) + member() : items;
  [[dont_unroll]] for (; item < items; item += 4 * stride) {  // four reads are on their way
    State four[4];
    [[unroll]] for (uint turn = 0; turn < 4; ++turn) {
      four[turn] = item_state(own, item + turn * stride);
    }
    state = merged(state, merged(merged(four[0], four[1], goal), merged(four[2], four[3], goal), goal), goal);
  }
  state = team_fold(state, goal);
  if (member() != 0 || part >= parts) {
    return;
  }
  if (parts > 1) {
    Parts(own_parts + 16 * (own * parts + part)).state = state;
  } else {
    put_one(lines[1], 0l, result_of(state, dtype_of(lines[1])).x);
  }
}
