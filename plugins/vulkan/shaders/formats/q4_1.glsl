// Unit at 0, offset unit at 2, codes at 4.
void q4_1(uint group) {
  unit(0);
  offset_unit(2);
  split_nibbles(4, 0);
}
