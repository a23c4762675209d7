// Unit at 0, codes at 4, sums at 260.
void q8_k(uint group) {
  f32_unit(0, 0);
  signed_codes(4, 32 * group);
}
