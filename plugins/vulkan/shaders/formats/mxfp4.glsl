// Unit at 0, codes at 1.
void mxfp4(uint group) {
  unit(0);
  split_nibbles(1, 0);
}
