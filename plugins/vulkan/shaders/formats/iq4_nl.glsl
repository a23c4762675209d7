// Unit at 0, codes at 2.
void iq4_nl(uint group) {
  unit(0);
  split_nibbles(2, 0);
}
