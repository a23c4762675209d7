// The points' low bytes at 0, their top bits and nudges at 32, scales and the unit's nibbles at 48.
void iq1_m(uint group) {
  const uvec2 scales = bytes_at(48, 0, 8).xy;
  [[unroll]] for (uint part = 0; part < 4; ++part) {
    fields.unit |= read(scales[part / 2], Part(4, 12 + 16 * (part % 2), 4 * part));
  }
  fields.scale =
      read(group < 8 ? scales.x : scales.y, Part(3, 4 * (group & 4) + 3 * (group % 4), 1));
  const uint low = half_at(2 * group);
  const uint high = byte_at(32 + group);
  [[unroll]] for (uint point = 0; point < 2; ++point) {
    eight_from_grid(point, read(low, Part(8, 8 * point, 0)) | read(high, Part(3, 4 * point, 8)),
                    255 * read(high, Part(1, 4 * point + 3, 0)));
  }
}
