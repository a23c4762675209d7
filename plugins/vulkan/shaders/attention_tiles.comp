// attention for many rows, as two tiled products in f32.
//
// A workgroup takes 64 rows and one part of their keys, 32 keys at a step. Slices of q, k and v go
// through shared memory, so each key is read and decoded once for all the rows. A team of 8 lanes
// has four rows, one in each component of its vectors. Its lanes share out first the step's keys,
// and then the columns of v. The sums end in the states that attention.comp merges.
#version 460
#include "attention/operands.glsl"

layout(constant_id = 6) const uint turns = 4;  // a lane's pieces of a row of v

const uint LANES = 8, TEAMS = 16, ROWS = 4 * TEAMS, KEYS = 32, OWN_KEYS = KEYS / LANES;
const uint VALUE_KEYS = turns <= 4 ? KEYS : KEYS / 2;  // as many as `staged` holds

// Either a piece for each lane of each row and then of each key, or rows of v. Odd pitches keep the
// lanes on different banks.
const uint PITCH = LANES + 1, WEIGHTS_PITCH = TEAMS + 1;
shared vec4 staged[1024];
shared vec4 weights[KEYS * WEIGHTS_PITCH];
shared uint has_flaws;  // some value so far was not finite

uint team, lane;
int64_t q_starts[4], mask_starts[4], seen[4];
vec4 peaks, totals;  // each lane totals its own keys
vec4 scores[OWN_KEYS], sums[4 * turns];

void score(int64_t first, int64_t end) {
  [[unroll]] for (uint key = 0; key < OWN_KEYS; ++key) { scores[key] = vec4(0); }
  [[dont_unroll]] for (uint slice = 0; 4 * slice < uint(width); slice += LANES) {
    const Piece piece = piece_at(int64_t(slice + lane), width);
    barrier();
    [[unroll]] for (uint row = 0; row < 4; ++row) {
      staged[(4 * team + row) * PITCH + lane] = load_piece(Line(bases[1], q_starts[row], q.column, q_form), piece);
    }
    [[unroll]] for (uint turn = 0; turn < KEYS / TEAMS; ++turn) {
      const uint key = turn * TEAMS + team;
      staged[(ROWS + key) * PITCH + lane] = load_piece(key_line(k, 2, k_form, min(first + key, end - 1)), piece);
    }
    barrier();
    for (uint at = 0; at < LANES; ++at) {
      const uint own = 4 * team * PITCH + at;
      const mat4 rows = transpose(mat4(staged[own], staged[own + PITCH], staged[own + 2 * PITCH], staged[own + 3 * PITCH]));
      [[unroll]] for (uint key = 0; key < OWN_KEYS; ++key) {
        const vec4 columns = staged[(ROWS + key * LANES + lane) * PITCH + at];
        [[unroll]] for (uint column = 0; column < 4; ++column) {
          scores[key] = fma(rows[column], vec4(columns[column]), scores[key]);
        }
      }
    }
  }
}

// Turns the scores into weights, and brings the sums to the new peaks.
void weigh(int64_t first, int64_t end) {
  vec4 peak = peaks;
  [[unroll]] for (uint key = 0; key < OWN_KEYS; ++key) {
    const int64_t index = first + key * LANES + lane;
    [[unroll]] for (uint row = 0; row < 4; ++row) {
      const Line line = Line(bases[4], mask_starts[row], mask.column, mask_form);
      const float given = masked(scores[key][row] * scale, line, min(index, end - 1));
      scores[key][row] = index < min(end, seen[row]) ? given : -INFINITY;
    }
    peak = max(peak, scores[key]);
  }
  [[unroll]] for (uint distance = 1; distance < LANES; distance *= 2) {
    peak = max(peak, subgroupShuffleXor(peak, distance));
  }
  const vec4 shrink = weights_of(peaks, peak);
  peaks = peak;
  totals *= shrink;
  [[unroll]] for (uint at = 0; at < 4 * turns; ++at) { sums[at] *= shrink[at % 4]; }
  [[unroll]] for (uint key = 0; key < OWN_KEYS; ++key) {
    const vec4 weight = weights_of(scores[key], peak);
    totals += weight;
    weights[(key * LANES + lane) * WEIGHTS_PITCH + team] = weight;
  }
}

// A value with no weight may be hidden, and NaN. Only `is_careful` keeps that out.
void add_staged(uint first_weight, bool is_careful) {
  [[dont_unroll]] for (uint key = 0; key < VALUE_KEYS; ++key) {
    const vec4 weight = weights[(first_weight + key) * WEIGHTS_PITCH + team];
    [[unroll]] for (uint turn = 0; turn < turns; ++turn) {
      const vec4 value = staged[(key * turns + turn) * LANES + lane];
      [[unroll]] for (uint row = 0; row < 4; ++row) {
        const vec4 sum = sums[4 * turn + row];
        sums[4 * turn + row] = is_careful && weight[row] == 0 ? sum : fma(vec4(weight[row]), value, sum);
      }
    }
  }
}

void add_values(int64_t first, int64_t end) {
  [[dont_unroll]] for (uint done = 0; done < KEYS; done += VALUE_KEYS) {
    barrier();
    [[unroll]] for (uint at = 0; at < VALUE_KEYS / TEAMS * turns; ++at) {
      const uint key = at / turns * TEAMS + team, piece = at % turns * LANES + lane;
      const Line line = key_line(v, 3, v_form, min(first + done + key, end - 1));
      const vec4 value = load_piece(line, piece_at(int64_t(piece), value_width));
      staged[key * turns * LANES + piece] = value;
      if (any(equal(floatBitsToUint(value) & 0x7f800000u, uvec4(0x7f800000u)))) {
        atomicOr(has_flaws, 1u);
      }
    }
    barrier();
    if (has_flaws != 0) {
      add_staged(done, true);
    } else {
      add_staged(done, false);
    }
  }
}

// With `stores` it saves a row's state, and otherwise it takes up that of the launch before.
void exchange(State state, uint row, bool stores) {
  if (!stores) {
    peaks[row] = state.vectors[0].x;
    totals[row] = lane == 0 ? state.vectors[0].y : 0;
  } else if (lane == 0) {
    state.vectors[0] = vec4(peaks[row], totals[row], 0, 0);
  }
  [[unroll]] for (uint turn = 0; turn < turns; ++turn) {
    const uint piece = turn * LANES + lane;
    if (4 * piece < value_width && stores) {
      state.vectors[1 + piece] = sums[4 * turn + row];
    } else if (4 * piece < value_width) {
      sums[4 * turn + row] = state.vectors[1 + piece];
    }
  }
}

void main() {
  team = thread_index() / LANES;
  lane = thread_index() % LANES;
  const int64_t rows = queries * group, bands = (rows + ROWS - 1) / ROWS;
  const int64_t band = quotient(group_index(), parts), part = group_index() - band * parts;
  const int64_t set = quotient(band, bands);
  const int64_t first_row = ((set + 1) * bands - 1 - band) * ROWS;  // the longest first
  enter_set(set);
  const int64_t used = length_of_batch();
  const int64_t part_keys = (quotient(used + parts - 1, parts) + KEYS - 1) / KEYS * KEYS;

  if (thread_index() == 0) {
    has_flaws = 0;
  }
  peaks = vec4(NO_PEAK);
  totals = vec4(0);
  [[unroll]] for (uint at = 0; at < 4 * turns; ++at) { sums[at] = vec4(0); }
  [[unroll]] for (uint own = 0; own < 4; ++own) {
    const int64_t row = first_row + 4 * team + own, real = min(row, rows - 1);
    q_starts[own] = row_line(q, 1, q_form, real).first;
    mask_starts[own] = row_line(mask, 4, mask_form, real).first;
    seen[own] = seen_by(real, used);
    if (first_key > 0 && row < rows) {
      exchange(state_of(set, row, part), own, false);
    }
  }
  barrier();

  const int64_t start = part * part_keys + first_key;
  const int64_t end = min(min(start + most_keys, (part + 1) * part_keys), seen_by(min(first_row + ROWS, rows) - 1, used));
  [[dont_unroll]] for (int64_t first = start; first < end; first += KEYS) {
    score(first, end);
    weigh(first, end);
    add_values(first, end);
  }

  [[unroll]] for (uint distance = 1; distance < LANES; distance *= 2) {
    totals += subgroupShuffleXor(totals, distance);
  }
  [[unroll]] for (uint own = 0; own < 4; ++own) {
    if (first_row + 4 * team + own < rows) {
      exchange(state_of(set, first_row + 4 * team + own, part), own, true);
    }
  }
}
