// Unit at 0, a sum at 2, codes at 4.
void q8_1(uint group) {
  unit(0);
  signed_codes(4, 0);
}
