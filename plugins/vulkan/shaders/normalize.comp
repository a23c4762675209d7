// The norms and norm_modulate. The views are the result, x, weight, bias, scale and shift.
//
// The sums are of the row times a power of two that brings its peak near 1, so that the squares
// neither overflow nor vanish.
#version 460
#include "held_row.glsl"
#include "terms.glsl"

layout(constant_id = 9) const bool centres = false;

float zoom_for(float peak) {
  const uint exponent = floatBitsToUint(max(peak, sqrt(max(eps, 0)))) >> 23;
  return uintBitsToFloat((254 - clamp(exponent, 27, 227)) << 23);
}

float squared(float x) { return x * x; }

Bits finished(vec4 values, Piece piece) {
  if (is_given(lines[2])) {
    values *= load_floats(lines[2], piece);
  }
  if (is_given(lines[3])) {
    values += load_floats(lines[3], piece);
  }
  Term result = Term(values, F32);
  if (is_given(lines[4])) {
    result = modulated(cast_term(result, dtype_of(lines[1])), term(lines[4], piece),
                       term(lines[5], piece));
  }
  return stored(result, dtype_of(lines[0]));
}

void main() {
  take_row();
  float peak, zoom, mean = 0, variance;
  if (stage == FINISH) {
    FOLD_PARTS(peak, PEAK, s.x);
    zoom = zoom_for(peak);
    if (centres) {
      FOLD_PARTS(mean, SUM, share_of(part) * s.y * (zoom / zoom_for(s.x)));
    }
    FOLD_PARTS(variance, SUM,
               share_of(part) * (s.z * squared(zoom / zoom_for(s.x)) +
                                 squared(s.y * (zoom / zoom_for(s.x)) - mean)));
  } else {
    const float count = stage == WHOLE ? float(rows.width) : share_of(own_part) * float(rows.width);
    FOLD_ELEMENTS(peak, PEAK, abs(x));
    zoom = zoom_for(peak);
    if (centres) {
      FOLD_ELEMENTS(mean, SUM, x * zoom);
      mean /= count;
    }
    FOLD_ELEMENTS(variance, SUM, (x * zoom - mean) * (x * zoom - mean));
    variance /= count;
  }
  if (stage == GATHER) {
    keep_sums(vec4(peak, mean, variance, 0));
    return;
  }
  precise float zoomed_eps = eps * zoom * zoom;
  const float factor = inversesqrt(variance + (eps > 0 ? max(zoomed_eps, 1e-37) : zoomed_eps));
  WRITE_ELEMENTS(finished(fma(x, vec4(zoom), vec4(-mean)) * factor, piece));
}
