// Rows of x by any weights, on cooperative matrices of 16 by 16: bf16, or f16 if both operands are.
//
// At each step along K, the workgroup decodes a tile of each operand into shared memory, while the
// loads of the next step are on their way. Its subgroups stand in a grid over the tile's rows, its
// columns and the step, and each keeps its sums in f32.
#version 460
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#include "products/operands.glsl"

layout(constant_id = 7) const uint ROWS = 16;
layout(constant_id = 8) const uint COLUMNS = 16;
layout(constant_id = 9) const uint STEP = 64;
layout(constant_id = 10) const uint DOWN = 1;    // subgroups along the rows,
layout(constant_id = 11) const uint ACROSS = 1;  // along the columns,
layout(constant_id = 12) const uint DEEP = 1;    // and along the step

const uint SIDE = 16;
const uint OWN_DOWN = ROWS / DOWN / SIDE, OWN_ACROSS = COLUMNS / ACROSS / SIDE;  // matrices
const uint DTYPE = X_DTYPE == F16 && W_DTYPE == F16 ? F16 : BF16;
const uint X_RUNS = STEP / 8, W_RUNS = STEP / W_RUN;  // in a row of the step
const uint X_TURNS = (ROWS * X_RUNS + THREADS - 1) / THREADS;
const uint W_TURNS = (COLUMNS * W_RUNS + THREADS - 1) / THREADS;

// The rows of x and then those of w, as octets. An odd pitch keeps rows on different banks.
const uint PITCH = STEP / 8 + 1;
const uint STEP_SIZE = (ROWS + COLUMNS) * PITCH;
const uint SUMS_SIZE = DEEP * DOWN * SIDE * (COLUMNS / 4 + 1);
shared uvec4 staged[STEP_SIZE > SUMS_SIZE ? STEP_SIZE : SUMS_SIZE];

#define Sums coopmat<float, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>
Sums sums[OWN_DOWN * OWN_ACROSS];
int64_t x_starts[X_TURNS], w_starts[W_TURNS];
Run x[X_TURNS], w[W_TURNS];

// Which of a step's runs this thread loads at a turn: the row, and the run in it.
uvec2 item_at(uint turn, uint runs) {
  const uint item = turn * THREADS + gl_LocalInvocationID.x;
  return uvec2(item / runs, item % runs);
}

// Past the depth it loads the row's last run again.
void load_step(uint first) {
  [[unroll]] for (uint turn = 0; turn < W_TURNS; ++turn) {
    const uint column = first + item_at(turn, W_RUNS).y * W_RUN;
    w[turn] = load_w(w_starts[turn], min(column, (depth - 1) / W_RUN * W_RUN));
  }
  [[unroll]] for (uint turn = 0; turn < X_TURNS; ++turn) {
    const uvec2 item = item_at(turn, X_RUNS);
    if (item.x < tile.rows) {
      x[turn] = load_x(x_starts[turn], min(first + item.y * 8, (depth - 1) / 8 * 8));
    }
  }
}

// Adds half of bf16's last place, so that the upper half of the bits is the nearest. A tie goes away
// from zero, and NaN stays NaN.
uvec4 roughly_bf16(vec4 values) {
  const vec4 powers = uintBitsToFloat(floatBitsToUint(values) & 0xff800000u);
  return floatBitsToUint(fma(powers, vec4(1.0 / 256), values));
}

// Vulkan's own conversion may truncate, as it does in Mesa for AMD, which would shrink every sum.
uvec4 to_bf16(mat2x4 values) {
  const uvec4 low = roughly_bf16(values[0]), high = roughly_bf16(values[1]);
  return uvec4(low.xz, high.xz) >> 16 | (uvec4(low.yw, high.yw) & 0xffff0000u);
}

// Turning the four octets of each 32 values keeps neighbouring threads on different banks. Both
// operands are turned alike.
uint place_of(uint row, uint octet) {
  const uint turn = STEP >= 256 ? octet / 8 : octet / 8 * 2;
  return row * PITCH + (octet & ~3u) + (octet + turn) % 4;
}

void stage_step(uint first) {
  [[unroll]] for (uint turn = 0; turn < X_TURNS; ++turn) {
    const uvec2 item = item_at(turn, X_RUNS);
    const Run run = x[turn];
    if (item.x < tile.rows) {
      const uvec4 octet = X_DTYPE == DTYPE ? run.low : to_bf16(dense_values(run, X_DTYPE));
      staged[place_of(item.x, item.y)] = first + item.y * 8 < depth ? octet : uvec4(0);
    }
  }
  [[unroll]] for (uint turn = 0; turn < W_TURNS; ++turn) {
    const uvec2 item = item_at(turn, W_RUNS);
    const Run run = w[turn];
    if (COLUMNS * W_RUNS % THREADS != 0 && item.x >= COLUMNS) {
      continue;
    }
    if (first + item.y * W_RUN < depth) {
      [[unroll]] for (uint octet = 0; octet < W_OCTETS; ++octet) {
        staged[place_of(ROWS + item.x, item.y * W_OCTETS + octet)] =
            W_DTYPE == DTYPE ? run.low : to_bf16(w_values(run, octet));
      }
    } else {
      [[unroll]] for (uint octet = 0; octet < W_OCTETS; ++octet) {
        staged[place_of(ROWS + item.x, item.y * W_OCTETS + octet)] = uvec4(0);
      }
    }
  }
}

// GLSL has no generic functions.
#define ADD_PRODUCTS(Element, x_at, w_at)                                      \
  {                                                                            \
    coopmat<Element, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseA> a[OWN_DOWN]; \
    coopmat<Element, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseB> b;           \
    [[unroll]] for (uint down = 0; down < OWN_DOWN; ++down) {                  \
      coopMatLoad(a[down], staged, x_at + down * SIDE * PITCH, PITCH,          \
                  gl_CooperativeMatrixLayoutRowMajor);                         \
    }                                                                          \
    [[unroll]] for (uint across = 0; across < OWN_ACROSS; ++across) {          \
      coopMatLoad(b, staged, w_at + across * SIDE * PITCH, PITCH,              \
                  gl_CooperativeMatrixLayoutColumnMajor);                      \
      [[unroll]] for (uint down = 0; down < OWN_DOWN; ++down) {                \
        sums[down * OWN_ACROSS + across] =                                     \
            coopMatMulAdd(a[down], b, sums[down * OWN_ACROSS + across]);       \
      }                                                                        \
    }                                                                          \
  }

// The workgroup is sized for the largest subgroups, so smaller ones may be spare.
bool is_in_grid() { return gl_SubgroupID < DOWN * ACROSS * DEEP; }

void multiply_step() {
  const uint own_row = gl_SubgroupID / ACROSS % DOWN * (ROWS / DOWN);
  const uint own_column = gl_SubgroupID % ACROSS * (COLUMNS / ACROSS);
  [[unroll]] for (uint slice = 0; slice < STEP / SIDE / DEEP; ++slice) {
    const uint octet = 2 * (slice * DEEP + gl_SubgroupID / (ACROSS * DOWN));
    const uint x_at = own_row * PITCH + octet;
    const uint w_at = (ROWS + own_column) * PITCH + octet;
    if (DTYPE == F16) ADD_PRODUCTS(float16_t, x_at, w_at)
    else ADD_PRODUCTS(bfloat16_t, x_at, w_at)
  }
}

// Each subgroup lays one row of its matrices in shared memory, where they are added up along K.
void finish_strip(uint down) {
  const uint width = COLUMNS / 4, pitch = width + 1;
  if (is_in_grid()) {
    [[unroll]] for (uint across = 0; across < OWN_ACROSS; ++across) {
      const uint column = gl_SubgroupID % ACROSS * OWN_ACROSS + across;
      coopMatStore(sums[down * OWN_ACROSS + across], staged,
                   gl_SubgroupID / ACROSS * SIDE * pitch + column * (SIDE / 4), pitch,
                   gl_CooperativeMatrixLayoutRowMajor);
    }
  }
  barrier();
  [[dont_unroll]] for (uint item = gl_LocalInvocationID.x; item < DOWN * SIDE * width;
                       item += THREADS) {
    const uint row = item / width, piece = item % width;
    vec4 sum = vec4(0);
    [[unroll]] for (uint deep = 0; deep < DEEP; ++deep) {
      sum += uintBitsToFloat(staged[(deep * DOWN * SIDE + row) * pitch + piece]);
    }
    finish_four(row / SIDE * (ROWS / DOWN) + down * SIDE + row % SIDE, 4 * piece, sum);
  }
  barrier();
}

void main() {
  share_codebook(blocks);
  if (!find_tile(ROWS, COLUMNS)) {
    return;
  }
  [[unroll]] for (uint turn = 0; turn < X_TURNS; ++turn) {
    x_starts[turn] = x_start(item_at(turn, X_RUNS).x);
  }
  [[unroll]] for (uint turn = 0; turn < W_TURNS; ++turn) {
    w_starts[turn] = w_start(item_at(turn, W_RUNS).x);
  }
  [[unroll]] for (uint at = 0; at < OWN_DOWN * OWN_ACROSS; ++at) { sums[at] = Sums(0); }
  // The first turn only loads, so that the decoders are inlined once.
  for (uint next = 0; next < tile.depth + STEP; next += STEP) {
    if (next > 0) {
      stage_step(next - STEP);
    }
    if (next < tile.depth) {
      load_step(next);
    }
    barrier();
    if (next > 0 && is_in_grid()) {
      multiply_step();
    }
    barrier();
  }
  [[unroll]] for (uint down = 0; down < OWN_DOWN; ++down) { finish_strip(down); }
}
