// The main function of a shader that makes each piece of view 0 by itself: kernels/rows.hpp.
//
// A workgroup covers a few rows, or a span of one, and neighbouring threads take neighbouring
// pieces. A thread computes all its pieces before it writes any, so their reads overlap.
//
// The shader has `Rows rows; Sweep sweep;` among its parameters, and defines:
//   void enter(int64_t row, bool is_first)   after `lines` are set; one thread of a row is first
//   Bits compute(Piece piece)

layout(local_size_x = 256) in;
layout(constant_id = 6) const uint turns = 1;

void main() {
  const uint lane_bits = uint(sweep.lane_bits);
  const uint lane = gl_LocalInvocationID.x & ((1u << lane_bits) - 1);
  const int64_t band = quotient(group_index(), sweep.spans);
  const int64_t span = group_index() - band * sweep.spans;
  const int64_t row = (band << (8 - lane_bits)) + (gl_LocalInvocationID.x >> lane_bits);
  if (row >= rows.count) {
    return;
  }
  locate(row);
  enter(row, span == 0 && lane == 0);
  const int64_t start = ((span * turns << lane_bits) + lane) * 4;
  if (start >= rows.width) {
    return;
  }
  const int rest = int(min(rows.width - start, 1l << 30));
  Piece pieces[turns];
  Bits results[turns];
  [[unroll]] for (uint turn = 0; turn < turns; ++turn) {
    const int ahead = int(4 * turn << lane_bits);
    pieces[turn] = Piece(start + uint(ahead < rest ? ahead : 0), clamp(rest - ahead, 0, 4));
    results[turn] = compute(readable(pieces[turn]));
  }
  [[unroll]] for (uint turn = 0; turn < turns; ++turn) {
    put(lines[0], pieces[turn], results[turn]);
  }
}
