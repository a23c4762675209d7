// Unit at 0, signs at 2.
void q1_0(uint group) {
  unit(0);
  adjacent_codes(2, 4 * group, Part(1, 0, 1));
}
