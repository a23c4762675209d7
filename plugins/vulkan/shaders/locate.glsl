// Finding a row in each view of the parameter `rows`.

Line lines[MOST_VIEWS];

void move_lines(uint axis, int64_t position) {
  [[unroll]] for (uint view = 0; view < MOST_VIEWS; ++view) {
    lines[view].first += position * rows.strides[axis][view];
  }
}

// Sets `lines`.
void locate(int64_t row) {
  const uint forms[MOST_VIEWS] = {form_0, form_1, form_2, form_3, form_4, form_5};
  [[unroll]] for (uint view = 0; view < MOST_VIEWS; ++view) {
    lines[view] = Line(rows.bases[view], rows.firsts[view], rows.steps[view], forms[view]);
  }
  const uint last = uint(rows.axes) - 1;
  [[dont_unroll]] for (uint axis = 0; axis < last; ++axis) {
    const int64_t outer = quotient(row, rows.extents[axis]);
    move_lines(axis, row - outer * rows.extents[axis]);
    row = outer;
  }
  move_lines(last, row);
}
