// softmax of view 1, into view 0.
#version 460
#include "held_row.glsl"
#include "math.glsl"

// A row of -inf is left as it is, and so gives zeros. The difference must come before the product.
vec4 power_below(vec4 x, float peak) {
  precise vec4 powers = (x - (peak == -INFINITY ? 0 : peak)) * LOG2_E;
  return exp2(powers);
}

void main() {
  take_row();
  float peak, total;
  if (stage == FINISH) {
    FOLD_PARTS(peak, PEAK, s.x);
    FOLD_PARTS(total, SUM, s.y * power_below(vec4(s.x), peak).x);
  } else {
    FOLD_ELEMENTS(peak, PEAK, x);
    FOLD_ELEMENTS(total, SUM, power_below(x, peak));
  }
  if (stage == GATHER) {
    keep_sums(vec4(peak, total, 0, 0));
    return;
  }
  const float factor = total == 0 ? 0 : 1 / total;
  WRITE_ELEMENTS(narrowed(power_below(x, peak) * factor, dtype_of(lines[0])));
}
