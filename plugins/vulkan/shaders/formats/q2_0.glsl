// Unit at 0, codes at 2.
void q2_0(uint group) {
  unit(0);
  adjacent_codes(2, 8 * group, Part(2, 0, 0));
}
