// Unit at 0, codes at 2.
void q4_0(uint group) {
  unit(0);
  split_nibbles(2, 0);
}
