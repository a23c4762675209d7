// Codes at 0, unit at 16, zero point at 20.
void q4_z(uint group) {
  f32_unit(16, 0);
  offset(20, Part(8, 0, 0));
  split_nibbles(0, 0);
}
