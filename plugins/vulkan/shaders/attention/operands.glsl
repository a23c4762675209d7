// What the shaders of `attention` share: kernels/attention.cpp. Their own constants start at 6.
#include "faults.glsl"
#include "line.glsl"

layout(local_size_x = 128) in;

layout(constant_id = 0) const uint result_form = 0;
layout(constant_id = 1) const uint q_form = 0;
layout(constant_id = 2) const uint k_form = 0;
layout(constant_id = 3) const uint v_form = 0;
layout(constant_id = 4) const uint mask_form = 0;
layout(constant_id = 5) const uint lengths_form = 0;

const uint Q8_0 = 24;
const float LOG2_E = 1.44269504089, NO_PEAK = -3.4028235e38;

struct Axes {
  int64_t offset, batch, head, row, column;
};

PARAMETERS {
  // The SDK's Attention.
  int64_t batches, heads, group, queries, keys, width, value_width, is_causal;
  Axes result, q, k, v, mask, lengths;
  uint64_t bases[6];
  uint64_t states;
  int64_t parts, first_key, most_keys;  // of each part, in this launch
  float scale;
};

// The first vector is the peak and the total; the sums follow.
layout(buffer_reference, buffer_reference_align = 16) buffer State { vec4 vectors[]; };

int64_t batch, head;

void enter_set(int64_t set) {
  batch = quotient(set, heads);
  head = set - batch * heads;
}

State state_of(int64_t set, int64_t row, int64_t part) {
  return State(states + uint64_t(((set * queries * group + row) * parts + part) * ((value_width + 7) >> 2) * 16));
}

Line row_line(Axes axes, uint view, uint form, int64_t row) {
  const int64_t query = quotient(row, group);
  const int64_t own_head = head * group + row - query * group;
  return Line(bases[view], axes.offset + batch * axes.batch + own_head * axes.head + query * axes.row, axes.column, form);
}

Line key_line(Axes axes, uint view, uint form, int64_t key) {
  return Line(bases[view], axes.offset + batch * axes.batch + head * axes.head + key * axes.row, axes.column, form);
}

// Zeros past the row's end.
vec4 load_piece(Line line, Piece piece) {
  if (dtype_of(line) != Q8_0) {
    return mix(vec4(0), load_floats(line, readable(piece)), within(piece));
  }
  const uint64_t element = uint64_t(line.first + piece.column);
  const uint64_t block = line.base + (element >> 5) * 34, codes = block + 2 + (element & 31);
  const int word = int(uint(Bytes2(codes).value) | uint(Bytes2(codes + 2).value) << 16);
  const vec4 values = vec4((ivec4(word) << ivec4(24, 16, 8, 0)) >> 24) * unit_from_half(uint(Bytes2(block).value));
  return piece.count > 0 ? values : vec4(0);
}

int64_t length_of_batch() {
  if ((lengths_form & 0xff00) == ABSENT) {
    return keys;
  }
  const int64_t given = read_integer(Line(bases[5], lengths.offset + batch * lengths.batch, 0l, lengths_form), 0l);
  if (uint64_t(given) > uint64_t(keys)) {
    report(batch, given);
    return 0l;
  }
  return given;
}

// A driver may otherwise multiply first, which takes NO_PEAK to -inf and the difference to NaN.
vec4 weights_of(vec4 scores, vec4 peaks) {
  precise vec4 powers = (scores - peaks) * LOG2_E;
  return exp2(powers);
}

float masked(float score, Line line, int64_t key) {
  if (!is_given(line)) {
    return score;
  }
  const float given = read_float(line, key);
  return dtype_of(line) == BOOL ? (given != 0 ? score : -INFINITY) : score + given;
}

// How many of the `used` keys a row may see. It may be negative.
int64_t seen_by(int64_t row, int64_t used) {
  return is_causal != 0 ? used - queries + 1 + quotient(row, group) : used;
}

// Subgroups need not hold consecutive local ids.
uint thread_index() { return gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID; }
