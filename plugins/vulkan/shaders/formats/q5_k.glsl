// Unit at 0, offset unit at 2, scales and offsets at 4, fifth bits at 16, nibbles at 48.
void q5_k(uint group) {
  unit(0);
  offset_unit(2);
  six_bit_factors(4, group);
  codes(48, 32 * (group / 2), Part(4, 4 * (group % 2), 0));
  codes(16, 0, Part(1, group, 4));
}
