// A copy that swaps the dense axis for another, through tiles in shared memory, so that both its
// reads and its writes are dense. Each of `rows` is a matrix's corner in the target and the source.
#version 460
#include "rows.glsl"

layout(local_size_x = 256) in;
const uint SIDE = 64, LANES = SIDE / 4, LINES = 256 / LANES;

PARAMETERS {
  Rows rows;  // as wide as the target's dense axis
  int64_t height, target_pitch, source_pitch;
};

#include "locate.glsl"

shared uint tile[SIDE * SIDE];

// The exclusive or spreads a column over the banks.
uint slot(uint across, uint down) { return across * SIDE + (down ^ (across / 4 * 2 % 32)); }

void main() {
  const int64_t tiles_across = (rows.width + SIDE - 1) / SIDE, tiles_down = (height + SIDE - 1) / SIDE;
  const int64_t band = quotient(group_index(), tiles_across);
  const int64_t matrix = quotient(band, tiles_down);
  const int64_t left = (group_index() - band * tiles_across) * SIDE;
  const int64_t top = (band - matrix * tiles_down) * SIDE;
  const uint lane = gl_LocalInvocationID.x % LANES, first = gl_LocalInvocationID.x / LANES;
  locate(matrix);

  [[unroll]] for (uint across = 0; across < SIDE; across += LINES) {
    Line source = lines[1];
    source.first += min(left + first + across, rows.width - 1) * source_pitch;
    const uvec4 bits = uvec4(fetch(source, readable(piece_at(top / 4 + lane, height))));
    [[unroll]] for (uint at = 0; at < 4; ++at) {
      tile[slot(first + across, 4 * lane + at)] = bits[at];
    }
  }
  barrier();
  [[unroll]] for (uint down = 0; down < SIDE; down += LINES) {
    Line target = lines[0];
    target.first += (top + first + down) * target_pitch;
    uvec4 bits;
    [[unroll]] for (uint at = 0; at < 4; ++at) {
      bits[at] = tile[slot(4 * lane + at, first + down)];
    }
    put(target, piece_at(left / 4 + lane, top + first + down < height ? rows.width : 0l), Bits(bits));
  }
}
