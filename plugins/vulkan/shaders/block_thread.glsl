// For shaders in which a thread writes one block of 32 values into view 0.

layout(local_size_x = 64) in;

// Sets `lines`. False for a spare thread.
bool find_block(out int64_t row, out int64_t column) {
  const int64_t index = group_index() * 64 + gl_LocalInvocationID.x;
  row = quotient(index, rows.width >> 5);
  column = 32 * index - row * rows.width;
  if (row < rows.count) {
    locate(row);
  }
  return row < rows.count;
}

uint64_t block_address(int64_t column, uint bytes) {
  return lines[0].base + uint64_t((lines[0].first + column) >> 5) * bytes;
}
