// quantize to q8_0, by the SDK's fixed rule. The views are the result, x and importance.
#version 460
#include "faults.glsl"
#include "rows.glsl"

PARAMETERS { Rows rows; };

#include "locate.glsl"
#include "block_thread.glsl"

// a / b, correctly rounded, which Vulkan's division is not. Both are positive; a quotient below the
// normal range gives 0.
float exact_ratio(float a, float b) {
  const uvec2 bits = floatBitsToUint(vec2(a, b));
  const u64vec2 digits = u64vec2((bits & 0x7fffffu) | 0x800000u);
  const uint64_t top = digits.x << 28;
  const uint64_t whole = top / digits.y;
  const uint sticky = uint(whole) | uint(whole * digits.y != top);
  const int bits_of_ratio =
      floatBitsToInt(float(sticky)) + ((int(bits.x >> 23) - int(bits.y >> 23) - 28) << 23);
  return bits_of_ratio < 0x800000 ? 0 : intBitsToFloat(bits_of_ratio);
}

void main() {
  int64_t row, column;
  if (!find_block(row, column)) {
    return;
  }
  vec4 values[8];
  uvec4 peaks = uvec4(0);  // as bits, which order magnitudes and put NaN above them all
  bool fits = true;
  [[unroll]] for (uint at = 0; at < 8; ++at) {
    const Piece piece = Piece(column + 4 * at, 4);
    values[at] = load_floats(lines[1], piece);
    peaks = max(peaks, floatBitsToUint(values[at]) & 0x7fffffffu);
    if (is_given(lines[2])) {  // the rule has no use for importance, but checks it
      const vec4 weights = load_floats(lines[2], piece);
      fits = fits && all(greaterThanEqual(weights, vec4(0))) && !any(isinf(weights));
    }
  }
  const uint peak = max(max(peaks.x, peaks.y), max(peaks.z, peaks.w));
  const float gap = exact_ratio(uintBitsToFloat(peak), 127);
  const uint unit = unit_to_half(gap);
  fits = fits && peak < 0x7f800000u && unit != 0x7c00u;
  const float inverse = floatBitsToUint(gap) > 0x800000u ? exact_ratio(1, gap) : 0;

  const uint64_t address = block_address(column, 34);
  Bytes2(address).value = uint16_t(fits ? unit : 0);
  [[unroll]] for (uint at = 0; at < 8; ++at) {
    precise vec4 nudged = abs(values[at]) * inverse + 0.49999997;
    const ivec4 size = fits ? ivec4(nudged) : ivec4(0);
    const uvec4 codes = uvec4(mix(size, -size, lessThan(values[at], vec4(0)))) & 0xffu;
    Bytes2(address + 2 + 4 * at).value = uint16_t(codes.x | codes.y << 8);
    Bytes2(address + 4 + 4 * at).value = uint16_t(codes.z | codes.w << 8);
  }
  if (!fits) {
    report(row, 0l);
  }
}
