// Unit at 0, offset unit at 2, fifth bits at 4, nibbles at 8.
void q5_1(uint group) {
  unit(0);
  offset_unit(2);
  split_nibbles(8, 0);
  adjacent_codes(4, 0, Part(1, 0, 4));
}
