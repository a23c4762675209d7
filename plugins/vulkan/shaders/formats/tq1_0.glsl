// Values 0 to 159 at 0, 160 to 239 at 32, the rest at 48, unit at 52.
void tq1_0(uint group) {
  unit(52);
  const bool is_early = group < 5;
  const uint digit = is_early ? group : 2 * (group - 5);
  ternary_codes(0, bytes_at(0, is_early ? 0 : 32, 16), uvec4(digit));
  const uvec4 rest = bytes_at(0, is_early ? 16 : 32, 16);
  ternary_codes(16, group == 7 ? bytes_at(48, 0, 4).xxxx : rest,
                group == 7 ? uvec4(0, 1, 2, 3) : uvec4(is_early ? digit : digit + 1));
}
