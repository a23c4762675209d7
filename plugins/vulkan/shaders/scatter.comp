// scatter, index_copy and index_add. The views are the result, src, the indices and their positions,
// each without the indexed axis.
//
// A thread owns a few columns of some of the result's slices. It goes through all the indices in
// order and takes those of its slices, so writes to one place keep their order.
#version 460
#include "faults.glsl"
#include "rows.glsl"

layout(local_size_x = 256) in;
layout(constant_id = 6) const bool adds = false;
layout(constant_id = 7) const uint span = 4;  // columns that share an index

PARAMETERS {
  Rows rows;
  int64_t strides[4];  // along the axis
  int64_t extent;
  int64_t first_entry, end_entry;
  int64_t owners;  // of a column: a power of two
};

#include "locate.glsl"

Line moved(uint view, int64_t places) {
  Line line = lines[view];
  line.first += places * strides[view];
  return line;
}

Bits sum_of(Line target, Line source, Piece piece) {
  const uint dtype = dtype_of(target);
  if (!is_float(dtype)) {
    return fetch(target, piece) + fetch(source, piece);
  }
  return narrowed(load_floats(target, piece) + load_floats(source, piece), dtype);
}

void main() {
  const int64_t spans = (rows.width + span - 1) / span;
  const int64_t thread = group_index() * 256 + gl_LocalInvocationID.x;
  const int64_t line = quotient(thread, spans);
  const int64_t owner = quotient(line, rows.count);
  if (owner >= owners) {
    return;
  }
  locate(line - owner * rows.count);
  const int64_t column = (thread - line * spans) * span;
  const Piece piece = Piece(column, uint(min(rows.width - column, int64_t(span))));
  for (int64_t entry = first_entry; entry < end_entry; ++entry) {
    const int64_t id = read_integer(moved(2, entry), column);
    if (uint64_t(id) >= uint64_t(extent)) {
      if (owner == 0) {
        report(moved(3, entry).first + column * lines[3].step, id);
      }
    } else if ((id & (owners - 1)) == owner) {
      const Line target = moved(0, id), source = moved(1, entry);
      put(target, piece,
          adds ? sum_of(target, source, piece) : cast_bits(fetch(source, piece), dtype_of(source), dtype_of(target)));
    }
  }
}
