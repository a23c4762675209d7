// Unit at 0, the scales' top bits at 2 and their nibbles at 4, codes at 8.
void iq4_xs(uint group) {
  unit(0);
  split_nibbles(8, 16 * group);
  scale(4 + group / 2, Part(4, 4 * (group % 2), 0));
  scale(2 + group / 4, Part(2, 2 * (group % 4), 4));
}
