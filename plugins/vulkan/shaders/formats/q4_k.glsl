// Unit at 0, offset unit at 2, scales and offsets at 4, codes at 16.
void q4_k(uint group) {
  unit(0);
  offset_unit(2);
  six_bit_factors(4, group);
  codes(16, 32 * (group / 2), Part(4, 4 * (group % 2), 0));
}
