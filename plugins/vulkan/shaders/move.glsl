// Casts view 1 into view 0. With ids in view 2, each moves view 1 by so many strides; view 3
// may number them for an error.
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

bool is_outside(int64_t id) { return uint64_t(id) >= uint64_t(table_rows); }

void enter(int64_t row, bool is_first) {
  if (access_of(lines[2]) == REPEATED) {
    const int64_t id = read_integer(lines[2], 0l);
    is_bad = is_outside(id);
    lines[1].first += is_bad ? 0l : id * row_stride;
    if (is_bad && is_first) {
      report(is_given(lines[3]) ? lines[3].first : row, id);
    }
  }
}

// Where each element has an id of its own.
Bits gathered(Piece piece) {
  const i64vec4 ids = load_integers(lines[2], piece);
  Bits bits = Bits(0);
  [[unroll]] for (uint at = 0; at < 4; ++at) {
    Line source = lines[1];
    source.first += ids[at] * row_stride;
    if (at < piece.count && is_outside(ids[at])) {
      report(lines[3].first + (piece.column + at) * lines[3].step, ids[at]);
    } else if (at < piece.count) {
      bits[at] = fetch_one(source, piece.column + at);
    }
  }
  return bits;
}

Bits compute(Piece piece) {
  if (is_bad) {  // the table may have no row at all
    return Bits(0);
  }
  const bool has_own_ids = is_given(lines[2]) && access_of(lines[2]) != REPEATED;
  return converted(has_own_ids ? gathered(piece) : fetch(lines[1], piece), dtype_of(lines[1]), dtype_of(lines[0]));
}

#include "sweep.glsl"
