// Unit at 0; from 2 on, each group's four points, and then a word of their signs and its scale.
void iq2_xxs(uint group) {
  unit(0);
  const uvec2 stored = bytes_at(2, 8 * group, 8).xy;
  fields.scale = read(stored.y, Part(4, 28, 1));
  [[unroll]] for (uint point = 0; point < 4; ++point) {
    eight_from_grid(point, read(stored.x, Part(8, 8 * point, 0)), even_signs(stored.y, 7 * point));
  }
}
