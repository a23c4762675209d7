// Codes at 0, units at 32, zero points at 40.
void q8_z16(uint group) {
  f32_unit(32, 4 * group);
  offset(40 + group, Part(8, 0, 0));
  codes(0, 16 * group, Part(8, 0, 0));
}
