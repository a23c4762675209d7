// Unit at 0, the points' low bytes at 2 and top bits at 66, signs at 74, scales at 106.
void iq3_s(uint group) {
  unit(0);
  scale(106 + group / 2, Part(4, 4 * (group % 2), 1));
  const uvec2 low = bytes_at(2, 8 * group, 8).xy;
  const uint high = byte_at(66 + group);
  const uint signs = bytes_at(74, 4 * group, 4).x;
  [[unroll]] for (uint point = 0; point < 8; ++point) {
    const uint index = read(low[point / 4], Part(8, 8 * (point % 4), 0));
    four_from_grid(point, index | read(high, Part(1, point, 8)), signs >> (4 * point));
  }
}
