// Third bits at 0, low bits at 32, the scales' nibbles at 96 and their top bits at 104, unit at
// 108.
void q3_k(uint group) {
  unit(108);
  codes(32, 32 * (group / 8) + 16 * (group % 2), Part(2, group & 6, 0));
  codes(0, 16 * (group % 2), Part(1, group / 2, 2));
  scale(96 + group % 8, Part(4, 4 * (group / 8), 0));
  scale(104 + group % 4, Part(2, 2 * (group / 4), 4));
}
