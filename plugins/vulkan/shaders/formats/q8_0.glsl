// Unit at 0, codes at 2.
void q8_0(uint group) {
  unit(0);
  signed_codes(2, 0);
}
