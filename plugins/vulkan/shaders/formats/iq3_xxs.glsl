// Unit at 0, points at 2; from 66 on, a word of each group's signs and scale.
void iq3_xxs(uint group) {
  unit(0);
  const uvec2 points = bytes_at(2, 8 * group, 8).xy;
  const uint rest = bytes_at(66, 4 * group, 4).x;
  fields.scale = read(rest, Part(4, 28, 1));
  [[unroll]] for (uint point = 0; point < 8; ++point) {
    four_from_grid(point, read(points[point / 4], Part(8, 8 * (point % 4), 0)),
                   even_signs(rest, 7 * (point / 2)) >> (4 * (point % 2)));
  }
}
