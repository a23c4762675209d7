// Codes at 0, unit at 64.
void tq2_0(uint group) {
  unit(64);
  codes(0, 32 * (group / 4), Part(2, 2 * (group % 4), 0));
}
