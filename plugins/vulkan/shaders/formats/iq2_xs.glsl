// Unit at 0, points with their signs at 2, scales at 66.
void iq2_xs(uint group) {
  unit(0);
  scale(66 + group / 2, Part(4, 4 * (group % 2), 1));
  const uint stored = bytes_at(2, 4 * group, 4).x;
  [[unroll]] for (uint point = 0; point < 2; ++point) {
    eight_from_grid(point, read(stored, Part(9, 16 * point, 0)),
                    even_signs(stored, 16 * point + 9));
  }
}
