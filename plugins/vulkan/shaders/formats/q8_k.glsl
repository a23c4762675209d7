// Unit at 0, codes at 4, sums at 260.
void q8_k(uint group) {
  unit(0);
  signed_codes(4, 32 * group);
}
