// Many rows of x by any weights, in f32. At each step along K, the workgroup decodes a tile of each
// operand into shared memory. A thread then keeps the sums of OWN_ROWS by OWN_COLUMNS results.
#version 460
#include "products/operands.glsl"

layout(constant_id = 7) const uint ROWS = 64;
layout(constant_id = 8) const uint COLUMNS = 64;
layout(constant_id = 9) const uint OWN_ROWS = 8;
layout(constant_id = 10) const uint OWN_COLUMNS = 8;

const uint STEP = 32;
const uint ACROSS = COLUMNS / OWN_COLUMNS;  // threads

// For each k of the step, the rows of x and then those of w.
const uint PITCH = ROWS + COLUMNS;
shared float staged[STEP * PITCH];

float sums[OWN_ROWS * OWN_COLUMNS];

void stage(uint row, uint first, mat2x4 values) {
  [[unroll]] for (uint index = 0; index < 8; ++index) {
    staged[(first + index) * PITCH + row] = values[index / 4][index % 4];
  }
}

void stage_step(uint first) {
  const uint length = min(STEP, tile.depth - first);
  [[dont_unroll]] for (uint item = gl_LocalInvocationID.x; item / ROWS * 8 < length;
                       item += THREADS) {
    const uint along = item / ROWS * 8;
    stage(item % ROWS, along, dense_values(load_x(x_start(item % ROWS), first + along), X_DTYPE));
  }
  [[dont_unroll]] for (uint item = gl_LocalInvocationID.x; item / COLUMNS * W_RUN < length;
                       item += THREADS) {
    const uint along = item / COLUMNS * W_RUN;
    const Run run = load_w(w_start(item % COLUMNS), first + along);
    [[dont_unroll]] for (uint octet = 0; octet < W_OCTETS; ++octet) {
      stage(ROWS + item % COLUMNS, along + 8 * octet, w_values(run, octet));
    }
  }
}

void add_products(uint x_at, uint w_at) {
  float w[OWN_COLUMNS];
  [[unroll]] for (uint column = 0; column < OWN_COLUMNS; ++column) {
    w[column] = staged[w_at + column];
  }
  [[unroll]] for (uint row = 0; row < OWN_ROWS; ++row) {
    const float x = staged[x_at + row];
    [[unroll]] for (uint column = 0; column < OWN_COLUMNS; ++column) {
      sums[row * OWN_COLUMNS + column] = fma(x, w[column], sums[row * OWN_COLUMNS + column]);
    }
  }
}

void main() {
  share_codebook(blocks);
  if (!find_tile(ROWS, COLUMNS)) {
    return;
  }
  const uint own_row = gl_LocalInvocationID.x / ACROSS * OWN_ROWS;
  const uint own_column = gl_LocalInvocationID.x % ACROSS * OWN_COLUMNS;
  [[unroll]] for (uint at = 0; at < OWN_ROWS * OWN_COLUMNS; ++at) { sums[at] = 0; }
  for (uint first = 0; first < tile.depth; first += STEP) {
    stage_step(first);
    barrier();
    for (uint k = 0; k < min(STEP, tile.depth - first); ++k) {
      add_products(k * PITCH + own_row, k * PITCH + ROWS + own_column);
    }
    barrier();
  }

  // Each thread's top row of sums goes through shared memory, so that neighbours write neighbours.
  [[dont_unroll]] for (uint row = 0; row < min(OWN_ROWS, tile.rows); ++row) {
    [[unroll]] for (uint at = 0; at < OWN_ROWS * OWN_COLUMNS; ++at) {
      if (at < OWN_COLUMNS) {
        staged[gl_LocalInvocationID.x * OWN_COLUMNS + at] = sums[at];
      }
      sums[at] = sums[(at + OWN_COLUMNS) % (OWN_ROWS * OWN_COLUMNS)];
    }
    barrier();
    [[dont_unroll]] for (uint item = gl_LocalInvocationID.x; item < THREADS * OWN_COLUMNS;
                         item += THREADS) {
      finish(item / COLUMNS * OWN_ROWS + row, item % COLUMNS, staged[item]);
    }
    barrier();
  }
}
