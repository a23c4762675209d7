// For ops that need sums over a row of view 1 before they can write it: kernels/norms.cpp.
//
// A team takes a row, and holds it in registers if it is short. A long row is cut into parts: one
// launch gathers the sums of each, and in a second each part's team merges those and writes.
#include "rows.glsl"

const uint WHOLE = 0, GATHER = 1, FINISH = 2;
layout(constant_id = 7) const uint stage = WHOLE;
layout(constant_id = 8) const uint held_turns = 1;  // 0 to read the row again for each sum

layout(buffer_reference, buffer_reference_align = 16) buffer Sums { vec4 of_part[]; };

PARAMETERS {
  Rows rows;
  int64_t parts, part_turns;
  uint64_t sums_address;
  float eps;
};

#include "locate.glsl"

const uint SUM = 0, PEAK = 1;

// A peak may skip NaN, which then spoils the row through its sum.
#define State float
float merged(float a, float b, uint how) { return how == SUM ? a + b : max(a, b); }

#include "team.glsl"

vec4 held[held_turns + 1];
bool has_row;
int64_t own_part;
Sums sums;  // of the row's parts

uint turns() { return held_turns > 0 ? held_turns : uint(part_turns); }

// In a whole row, only the last turn can fall short.
Piece piece_of(uint turn) {
  const int64_t index = ((own_part * turns() + turn) << team_bits) + member();
  return stage == WHOLE && turn + 1 < turns() ? Piece(4 * index, 4) : piece_at(index, rows.width);
}

// The elements of a part, as a share of the row.
float share_of(int64_t part) {
  const int64_t whole = (4l * turns()) << team_bits;
  return float(min(whole, rows.width - part * whole)) / float(rows.width);
}

void take_row() {
  const int64_t row = stage == WHOLE ? team_index() : quotient(team_index(), parts);
  has_row = row < rows.count;
  own_part = stage == WHOLE ? 0l : team_index() - row * parts;
  sums = Sums(sums_address + 16 * uint64_t(row * parts));
  locate(has_row ? row : rows.count - 1);
  [[unroll]] for (uint turn = 0; turn < held_turns; ++turn) {
    held[turn] = load_floats(lines[1], readable(piece_of(turn)));
  }
}

vec4 values_of(uint turn) {
  return held_turns > 0 ? held[turn] : load_floats(lines[1], readable(piece_of(turn)));
}

float total_of(vec4 values, uint how) {
  return team_fold(merged(merged(values.x, values.y, how), merged(values.z, values.w, how), how), how);
}

// Sets `result` to the sum or peak of an expression in the vector `x`, over the team's elements.
#define FOLD_ELEMENTS(result, how, expression)                                       \
  {                                                                                  \
    const vec4 none = vec4(how == SUM ? 0 : -INFINITY);                              \
    vec4 running = none;                                                             \
    [[unroll]] for (uint turn = 0; turn < turns(); ++turn) {                         \
      const vec4 x = values_of(turn);                                                \
      const vec4 given = mix(none, expression, within(piece_of(turn)));              \
      running = how == SUM ? running + given : max(running, given);                  \
    }                                                                                \
    result = total_of(running, how);                                                 \
  }

// The same for an expression in `part` and its sums `s`, over the row's parts.
#define FOLD_PARTS(result, how, expression)                                          \
  {                                                                                  \
    float running = how == SUM ? 0 : -INFINITY;                                      \
    for (uint part = member(); part < parts; part += team_size) {                    \
      const vec4 s = sums.of_part[part];                                             \
      running = merged(running, expression, how);                                    \
    }                                                                                \
    result = team_fold(running, how);                                                \
  }

// Writes view 0 from an expression in `x` and `piece`. A held row is first computed whole, so that
// the expression's reads overlap.
#define WRITE_ELEMENTS(expression)                                                   \
  if (has_row) {                                                                     \
    Bits results[held_turns + 1];                                                    \
    [[unroll]] for (uint turn = 0; turn < turns(); ++turn) {                         \
      const vec4 x = values_of(turn);                                                \
      const Piece piece = readable(piece_of(turn));                                  \
      results[min(turn, held_turns)] = expression;                                   \
      if (held_turns == 0) {                                                         \
        put(lines[0], piece_of(turn), results[0]);                                   \
      }                                                                              \
    }                                                                                \
    [[unroll]] for (uint turn = 0; turn < held_turns; ++turn) {                      \
      put(lines[0], piece_of(turn), results[turn]);                                  \
    }                                                                                \
  }

void keep_sums(vec4 of_part) {
  if (member() == 0) {
    sums.of_part[uint(own_part)] = of_part;
  }
}
