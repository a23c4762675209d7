// Units at 0, codes at 4.
void nvfp4(uint group) {
  unit(group);
  split_nibbles(4, 8 * group);
}
