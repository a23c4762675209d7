// attention for few rows, and for the widest heads.
//
// A team of lanes in one subgroup takes a few rows and one part of their keys, with the columns
// spread over its lanes. It keeps each row's peak score, total weight and sums in registers, and
// leaves them in a state. A last launch merges the states of a row's parts.
#version 460
#include "attention/operands.glsl"

layout(constant_id = 6) const uint team_bits = 3;
layout(constant_id = 7) const uint turns = 1;  // a lane's pieces of a row
layout(constant_id = 8) const uint team_rows = 1;
layout(constant_id = 9) const bool merges = false;

const uint KEYS_AT_ONCE = 2;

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
    seen[index] = seen_by(row, used);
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
      const vec3 weights = weights_of(vec4(scores, weighing[index].xx), vec4(peak)).xyz;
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
    const vec2 shares = weights_of(vec2(peak, theirs.x).xyxy, vec4(max(peak, theirs.x))).xy;
    peak = max(peak, theirs.x);
    total = total * shares.x + theirs.y * shares.y;
    sum = sum * shares.x + state.vectors[1 + uint(piece)] * shares.y;
  }
  const Line target = row_line(result, 0, result_form, row);
  put(target, piece_at(piece, value_width), narrowed(total == 0 ? vec4(0) : sum / total, dtype_of(target)));
}

void main() {
  const int64_t thread = group_index() * 128 + thread_index();
  if (merges) {
    merge(thread);
  } else {
    attend(thread >> team_bits, uint(thread) & ((1u << team_bits) - 1));
  }
}
