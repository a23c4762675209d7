// Casts view 1 into view 0. With ids in view 2, each picks a row of view 1.
// The shader defines `Bits converted(Bits bits, uint from, uint to)`.
#include "faults.glsl"
#include "rows.glsl"

PARAMETERS {
  Rows rows;
  Sweep sweep;
  int64_t table_rows, row_stride;
};

#include "locate.glsl"

bool is_bad = false;

void enter(int64_t row, bool is_first) {
  if (is_given(lines[2])) {
    const int64_t id = read_integer(lines[2], 0l);
    is_bad = id < 0 || id >= table_rows;
    lines[1].first += is_bad ? 0l : id * row_stride;
    if (is_bad && is_first) {
      report(row, id);
    }
  }
}

Bits compute(Piece piece) {
  if (is_bad) {  // the table may have no row at all
    return Bits(0);
  }
  return converted(fetch(lines[1], piece), dtype_of(lines[1]), dtype_of(lines[0]));
}

#include "sweep.glsl"
