// Unit at 0, fifth bits at 2, nibbles at 6.
void q5_0(uint group) {
  unit(0);
  split_nibbles(6, 0);
  adjacent_codes(2, 0, Part(1, 0, 4));
}
