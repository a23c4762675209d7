// What route.comp makes of the ids of a `moe_linear`. Each batch has room for a tile's rows among
// the places.

// Rows of x that meet the same expert.
struct Batch {
  int64_t expert;  // negative for bad ids
  int64_t rows;    // 0 in a spare batch
};

struct Place {
  int64_t slot;   // the row of the result
  int64_t start;  // of the row of x
};

layout(buffer_reference, buffer_reference_align = 16, scalar) buffer BatchAt { Batch batch; };
layout(buffer_reference, buffer_reference_align = 16, scalar) buffer Places { Place of_row[]; };
