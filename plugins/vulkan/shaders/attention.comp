// attention: kernels/attention.cpp.
//
// A team of lanes in one subgroup takes a few rows and one part of their keys, with the columns
// spread over its lanes. It keeps each row's peak score, total weight and sums in registers, and
// leaves them in a state. A last launch merges the states of a row's parts.
#version 460
#include "faults.glsl"
#include "line.glsl"

layout(local_size_x = 128) in;

layout(constant_id = 0) const uint result_form = 0;
layout(constant_id = 1) const uint q_form = 0;
layout(constant_id = 2) const uint k_form = 0;
layout(constant_id = 3) const uint v_form = 0;
layout(constant_id = 4) const uint mask_form = 0;
layout(constant_id = 5) const uint lengths_form = 0;
layout(constant_id = 6) const uint team_bits = 3;
layout(constant_id = 7) const uint turns = 1;  // a lane's pieces of a row
layout(constant_id = 8) const uint team_rows = 1;
layout(constant_id = 9) const bool merges = false;

const uint Q8_0 = 24;
const uint KEYS_AT_ONCE = 2;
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
  const vec4 values = vec4((ivec4(word) << ivec4(24, 16, 8, 0)) >> 24) * unpackHalf2x16(uint(Bytes2(block).value)).x;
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

float masked(float score, Line line, int64_t key) {
  if (!is_given(line)) {
    return score;
  }
  const float given = read_float(line, key);
  return dtype_of(line) == BOOL ? (given != 0 ? score : -INFINITY) : score + given;
}

void attend(int64_t team, uint member) {
  const int64_t rows = queries * group, bands = (rows + team_rows - 1) / team_rows;
  const int64_t band = quotient(team, parts), part = team - band * parts;
  const int64_t set = quotient(band, bands), first_row = (band - set * bands) * team_rows;
  if (set >= batches * heads) {
    return;
  }
  enter_set(set);
  const int64_t used = length_of_batch(), part_keys = quotient(used + parts - 1, parts);

  vec4 own[team_rows * turns], sums[team_rows * turns];
  vec2 weighing[team_rows];
  int64_t seen[team_rows];
  Line masks[team_rows];
  [[unroll]] for (uint index = 0; index < team_rows; ++index) {
    const int64_t row = min(first_row + index, rows - 1);
    State state = state_of(set, row, part);
    seen[index] = is_causal != 0 ? used - queries + 1 + quotient(row, group) : used;
    masks[index] = row_line(mask, 4, mask_form, row);
    weighing[index] = first_key > 0 ? state.vectors[0].xy : vec2(NO_PEAK, 0);
    [[unroll]] for (uint turn = 0; turn < turns; ++turn) {
      const uint piece = (turn << team_bits) + member;
      own[index * turns + turn] = load_piece(row_line(q, 1, q_form, row), piece_at(int64_t(piece), width));
      sums[index * turns + turn] = first_key > 0 && 4 * piece < value_width ? state.vectors[1 + piece] : vec4(0);
    }
  }

  const int64_t start = part * part_keys + first_key;
  const int64_t end = min(min(start + most_keys, (part + 1) * part_keys), seen[team_rows - 1]);
  [[dont_unroll]] for (int64_t first = start; first < end; first += KEYS_AT_ONCE) {
    vec4 key[KEYS_AT_ONCE * turns], value[KEYS_AT_ONCE * turns];
    [[unroll]] for (uint at = 0; at < KEYS_AT_ONCE * turns; ++at) {
      const int64_t index = min(first + at / turns, end - 1), piece = int64_t(((at % turns) << team_bits) + member);
      key[at] = load_piece(key_line(k, 2, k_form, index), piece_at(piece, width));
      value[at] = load_piece(key_line(v, 3, v_form, index), piece_at(piece, value_width));
    }
    [[unroll]] for (uint index = 0; index < team_rows; ++index) {
      vec2 scores = vec2(0);
      [[unroll]] for (uint turn = 0; turn < turns; ++turn) {
        const vec4 query = own[index * turns + turn];
        scores += vec2(dot(query, key[turn]), dot(query, key[turns + turn]));
      }
      [[unroll]] for (uint distance = 1; distance < 1 << team_bits; distance *= 2) {
        scores += subgroupShuffleXor(scores, distance);
      }
      [[unroll]] for (uint at = 0; at < KEYS_AT_ONCE; ++at) {
        const float score = masked(scores[at] * scale, masks[index], min(first + at, end - 1));
        scores[at] = first + at < min(end, seen[index]) ? score : -INFINITY;
      }
      const float peak = max(weighing[index].x, max(scores.x, scores.y));
      const vec3 weights = exp2((vec3(scores, weighing[index].x) - peak) * LOG2_E);
      weighing[index] = vec2(peak, weighing[index].y * weights.z + weights.x + weights.y);
      // A value with no weight may be hidden, and NaN.
      [[unroll]] for (uint turn = 0; turn < turns; ++turn) {
        vec4 sum = sums[index * turns + turn] * weights.z;
        sum = weights.x != 0 ? sum + weights.x * value[turn] : sum;
        sums[index * turns + turn] = weights.y != 0 ? sum + weights.y * value[turns + turn] : sum;
      }
    }
  }

  [[unroll]] for (uint index = 0; index < team_rows; ++index) {
    if (first_row + index < rows) {
      State state = state_of(set, first_row + index, part);
      if (member == 0) {
        state.vectors[0] = vec4(weighing[index], 0, 0);
      }
      [[unroll]] for (uint turn = 0; turn < turns; ++turn) {
        if (4 * ((turn << team_bits) + member) < value_width) {
          state.vectors[1 + (turn << team_bits) + member] = sums[index * turns + turn];
        }
      }
    }
  }
}

// A thread takes one piece of a row.
void merge(int64_t thread) {
  const int64_t pieces = (value_width + 3) >> 2, rows = queries * group;
  const int64_t line = quotient(thread, pieces), set = quotient(line, rows);
  if (set >= batches * heads) {
    return;
  }
  enter_set(set);
  const int64_t piece = thread - line * pieces, row = line - set * rows;
  float peak = NO_PEAK, total = 0;
  vec4 sum = vec4(0);
  for (int64_t part = 0; part < parts; ++part) {
    State state = state_of(set, row, part);
    const vec2 theirs = state.vectors[0].xy;
    const vec2 shares = exp2((vec2(peak, theirs.x) - max(peak, theirs.x)) * LOG2_E);
    peak = max(peak, theirs.x);
    total = total * shares.x + theirs.y * shares.y;
    sum = sum * shares.x + state.vectors[1 + uint(piece)] * shares.y;
  }
  const Line target = row_line(result, 0, result_form, row);
  put(target, piece_at(piece, value_width), narrowed(total == 0 ? vec4(0) : sum / total, dtype_of(target)));
}

void main() {
  const int64_t thread = group_index() * 128 + gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
  if (merges) {
    merge(thread);
  } else {
    attend(thread >> team_bits, uint(thread) & ((1u << team_bits) - 1));
  }
}
