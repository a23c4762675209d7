// Unit at 0, the points' low bytes at 2; from 34 on, each group's top bits, scale and nudge.
void iq1_s(uint group) {
  unit(0);
  const uint low = bytes_at(2, 4 * group, 4).x;
  const uint high = half_at(34 + 2 * group);
  fields.scale = read(high, Part(3, 12, 1));
  [[unroll]] for (uint point = 0; point < 4; ++point) {
    eight_from_grid(point, read(low, Part(8, 8 * point, 0)) | read(high, Part(3, 3 * point, 8)),
                    255 * (high >> 15));
  }
}
