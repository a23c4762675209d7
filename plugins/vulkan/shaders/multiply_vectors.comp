// A few rows of x by any weights, straight from memory. A team of threads shares out K for COLUMNS
// rows of w, so that each value of x that it loads meets them all. Levels are multiplied as they
// are, and their sums are scaled.
//
// Eight neighbouring threads read neighbouring runs of w. The next eight belong to another team,
// and read the same values of x.
#version 460
#include "products/operands.glsl"

layout(constant_id = 7) const uint ROWS = 1;
layout(constant_id = 8) const uint COLUMNS = 1;
layout(constant_id = 9) const uint TEAMS = 1;
layout(constant_id = 10) const uint LANES = 8;  // threads in a team
layout(constant_id = 11) const bool IS_ROLLED = false;

shared float shares[ROWS * TEAMS * COLUMNS * (LANES + 1)];

int64_t x_starts[ROWS];
int64_t w_starts[COLUMNS];
Run w[COLUMNS];
float sums[ROWS * COLUMNS];

float add_products(float sum, mat2x4 a, mat2x4 b) {
  [[unroll]] for (uint index = 0; index < 8; ++index) {
    sum = fma(a[index / 4][index % 4], b[index / 4][index % 4], sum);
  }
  return sum;
}

void add_octet(uint first, uint octet) {
  mat2x4 x[ROWS];
  [[unroll]] for (uint row = 0; row < ROWS; ++row) {
    x[row] = dense_values(load_x(x_starts[row], first + 8 * octet), X_DTYPE);
  }
  [[unroll]] for (uint column = 0; column < COLUMNS; ++column) {
    const Scaling scaling = scaling_of(w[column], octet);
    const mat2x4 levels =
        IS_QUANTIZED ? w_levels(w[column], octet, scaling) : dense_values(w[column], W_DTYPE);
    [[unroll]] for (uint row = 0; row < ROWS; ++row) {
      float sum = sums[row * COLUMNS + column];
      sum = IS_QUANTIZED ? fma(scaling.scale, add_products(0, x[row], levels), sum)
                         : add_products(sum, x[row], levels);
      if (HAS_OFFSET_UNIT) {
        sum = fma(-scaling.offset, dot(x[row][0] + x[row][1], vec4(1)), sum);
      }
      sums[row * COLUMNS + column] = sum;
    }
  }
}

void main() {
  share_codebook(blocks);
  if (!find_tile(ROWS, TEAMS * COLUMNS)) {
    return;
  }
  const uint thread = gl_LocalInvocationID.x;
  const uint team = thread / 8 % TEAMS;
  const uint lane = thread / (8 * TEAMS) * 8 + thread % 8;
  [[unroll]] for (uint row = 0; row < ROWS; ++row) { x_starts[row] = x_start(row); }
  [[unroll]] for (uint column = 0; column < COLUMNS; ++column) {
    w_starts[column] = w_start(team * COLUMNS + column);
  }
  [[unroll]] for (uint at = 0; at < ROWS * COLUMNS; ++at) { sums[at] = 0; }

  // A count that the driver cannot know keeps the loop rolled.
  const uint octets = IS_ROLLED && IS_QUANTIZED ? min(W_OCTETS, depth) : W_OCTETS;
  for (uint first = lane * W_RUN; first < tile.depth; first += LANES * W_RUN) {
    [[unroll]] for (uint column = 0; column < COLUMNS; ++column) {
      w[column] = load_w(w_starts[column], first);
    }
    [[unroll]] for (uint octet = 0; octet < octets; ++octet) { add_octet(first, octet); }
  }

  [[unroll]] for (uint at = 0; at < ROWS * COLUMNS; ++at) {
    const uint item = (at / COLUMNS * TEAMS + team) * COLUMNS + at % COLUMNS;
    shares[item * (LANES + 1) + lane] = sums[at];
  }
  barrier();
  for (uint item = thread; item < ROWS * TEAMS * COLUMNS; item += THREADS) {
    float sum = 0;
    for (uint other = 0; other < LANES; ++other) {
      sum += shares[item * (LANES + 1) + other];
    }
    finish(item / (TEAMS * COLUMNS), item % (TEAMS * COLUMNS), sum);
  }
}
