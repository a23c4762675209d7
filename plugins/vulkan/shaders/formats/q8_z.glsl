// Codes at 0, unit at 32, zero point at 36.
void q8_z(uint group) {
  f32_unit(32, 0);
  offset(36, Part(8, 0, 0));
  codes(0, 0, Part(8, 0, 0));
}
