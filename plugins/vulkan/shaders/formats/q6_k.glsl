// Nibbles at 0, top bits at 128, scales at 192, unit at 208.
void q6_k(uint group) {
  unit(208);
  codes(0, 64 * (group / 8) + 16 * (group % 4), Part(4, group & 4, 0));
  codes(128, 32 * (group / 8) + 16 * (group % 2), Part(2, group & 6, 4));
  signed_scale(192 + group);
}
