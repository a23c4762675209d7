// Scales and offsets at 0, codes at 16, unit at 80, offset unit at 82.
void q2_k(uint group) {
  unit(80);
  offset_unit(82);
  codes(16, 32 * (group / 8) + 16 * (group % 2), Part(2, group & 6, 0));
  scale(group, Part(4, 0, 0));
  offset(group, Part(4, 4, 0));
}
