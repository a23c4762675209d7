// Decodes view 1 into view 0. With ids in view 2, each picks a row of view 1.
//
// SHARERS neighbouring threads load the same run of 32 values, and write neighbouring pieces of it.
// In a view that cuts through runs, a thread keeps only one value of its run.
#version 460
#include "faults.glsl"
#include "rows.glsl"

layout(local_size_x = 128) in;
layout(constant_id = 6) const uint SHARERS = 1;  // 0 for one value to a thread

#include "blocks/runs.glsl"

PARAMETERS {
  Rows rows;
  Blocks blocks;
  int64_t table_rows, row_stride;
  uint ids_form;  // not a constant, which saves making many pipelines
};

#include "locate.glsl"

// f32 arithmetic may flush a subnormal unit, so its multiples are made from its bits.
vec4 subnormal_multiples(float unit, vec4 levels) {
  const uint bits = floatBitsToUint(unit);
  precise vec4 steps = float(bits & 0x7fffff) * abs(levels);
  const uvec4 sizes = mix(floatBitsToUint(steps) - (149u << 23), uvec4(steps),
                          lessThan(steps, vec4(1 << 23)));
  return uintBitsToFloat(sizes | ((bits ^ floatBitsToUint(levels)) & 0x80000000u));
}

vec4 decoded(Run run, uint quad) {
  const uint codes = codes_of(run, quad / 2)[quad % 2];
  const Scaling scaling = scaling_of(run, quad / 2);
  const bool is_subnormal = (UNIT == UNIT_F32 || UNIT == UNIT_HALF_E8M0) &&
                            (floatBitsToUint(scaling.scale) & 0x7f800000u) == 0;
  const vec4 levels = levels_of(codes, scaling);
  return is_subnormal ? subnormal_multiples(scaling.scale, levels) : scaled(levels, scaling);
}

void write(Piece piece, vec4 values) { put(lines[0], piece, narrowed(values, dtype_of(lines[0]))); }

void main() {
  share_codebook(blocks);
  const int64_t row_threads = SHARERS == 0 ? rows.width : (rows.width >> 5) * SHARERS;
  const int64_t thread = group_index() * 128 + gl_LocalInvocationID.x;
  const int64_t row = quotient(thread, row_threads);
  if (row >= rows.count) {
    return;
  }
  locate(row);
  lines[2].form = ids_form;
  const uint64_t along = thread - row * row_threads;
  const int64_t column = int64_t(SHARERS == 0 ? along : (along >> findMSB(SHARERS | 1)) * RUN);
  const int64_t id = is_given(lines[2]) ? read_integer(lines[2], 0l) : 0l;
  const uint64_t element = lines[1].first + id * row_stride + column * lines[1].step;
  const bool is_bad = is_given(lines[2]) && (id < 0 || id >= table_rows);
  Run run = NO_RUN;
  if (!is_bad) {
    run = load_run(blocks, element >> 5);
  } else if (along == 0) {
    report(row, id);
  }
  if (SHARERS == 0) {
    write(Piece(column, 1),
          vec4(is_bad ? 0 : decoded(run, uint(element) % RUN / 4)[uint(element) % 4]));
    return;
  }
  [[dont_unroll]] for (uint quad = gl_LocalInvocationID.x % max(SHARERS, 1); quad < 8;
                       quad += SHARERS) {
    write(Piece(column + 4 * quad, 4), is_bad ? vec4(0) : decoded(run, quad));
  }
}
