// from_codes, as the SDK's `import_group` does it. The views are the result, codes, scales and zero
// points. A block holds its codes, then each group's f32 scale, then each group's zero point.
#version 460
#include "faults.glsl"
#include "rows.glsl"

layout(constant_id = 6) const uint code_bits = 8;
layout(constant_id = 7) const uint group = 32;
const uint groups = 32 / group, group_bytes = group * code_bits / 8;

PARAMETERS {
  Rows rows;
  int64_t scale_run, zero_run;  // the codes that share one
  int64_t bits;
};

#include "locate.glsl"
#include "block_thread.glsl"

void put_bytes(uint64_t address, uvec4 bytes) {
  [[unroll]] for (uint at = 0; at < 4; ++at) {
    Bytes1(address + at).value = uint8_t(bytes[at]);
  }
}

bool import_group(uint64_t block, uint index, int64_t column) {
  const int64_t zero_point = is_given(lines[3]) ? read_integer(lines[3], quotient(column, zero_run)) : 0l;
  i64vec4 lows = i64vec4(zero_point), highs = i64vec4(-1l << 63);
  uvec4 codes[group / 4];
  [[unroll]] for (uint at = 0; at < group / 4; ++at) {
    const i64vec4 given = load_integers(lines[1], Piece(column + 4 * at, 4));
    lows = min(lows, given);
    highs = max(highs, given);
    codes[at] = uvec4(given);
  }
  const int64_t least = min(min(lows.x, lows.y), min(lows.z, lows.w));
  const int64_t most = max(max(highs.x, highs.y), max(highs.z, highs.w));
  const int bias = least < 0 ? 1 << (int(bits) - 1) : 0;
  const bool fits = least >= -bias && most < (1 << int(bits)) - bias && zero_point < 256 - bias;
  const uint kept = fits ? ~0u : 0u;

  [[unroll]] for (uint at = 0; at < group_bytes / 4; ++at) {
    uvec4 bytes = uvec4(0);
    [[unroll]] for (uint layer = 0; layer < 8 / code_bits; ++layer) {
      bytes |= (codes[layer * group_bytes / 4 + at] + bias) << (layer * code_bits);
    }
    put_bytes(block + index * group_bytes + 4 * at, bytes & kept);
  }
  const uint unit = floatBitsToUint(read_float(lines[2], quotient(column, scale_run)));
  put_bytes(block + 4 * code_bits + 4 * index, uvec4(unit & kept) >> uvec4(0, 8, 16, 24));
  Bytes1(block + 4 * code_bits + 4 * groups + index).value = uint8_t(uint(zero_point + bias) & kept);
  return fits;
}

void main() {
  int64_t row, column;
  if (!find_block(row, column)) {
    return;
  }
  const uint64_t block = block_address(column, 4 * code_bits + 5 * groups);
  for (uint index = 0; index < groups; ++index) {
    if (!import_group(block, index, column + index * group)) {
      report(row, 0l);
    }
  }
}
