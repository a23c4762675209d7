// Codes at 0, unit at 8, zero point at 12.
void q2_z(uint group) {
  f32_unit(8, 0);
  offset(12, Part(8, 0, 0));
  interleaved_codes(0, 0, Part(2, 0, 0), 8);
}
