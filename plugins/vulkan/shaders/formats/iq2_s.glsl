// Unit at 0, the points' low bytes at 2, signs at 34, the points' top bits at 66, scales at 74.
void iq2_s(uint group) {
  unit(0);
  scale(74 + group / 2, Part(4, 4 * (group % 2), 1));
  const uint low = half_at(2 + 2 * group);
  const uint signs = half_at(34 + 2 * group);
  const uint high = byte_at(66 + group / 2) >> (4 * (group % 2));
  [[unroll]] for (uint point = 0; point < 2; ++point) {
    const Part byte = Part(8, 8 * point, 0);
    eight_from_grid(point, read(low, byte) | read(high, Part(2, 2 * point, 8)), read(signs, byte));
  }
}
