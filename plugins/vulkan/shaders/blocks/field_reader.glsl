// Gives the words of fields.glsl the meaning of reading a group from its block.
#include "blocks/fields.glsl"

const uvec4 LOW_QUADS = uvec4(0, 1, 2, 3);
const uvec4 HIGH_QUADS = uvec4(4, 5, 6, 7);

void interleaved_codes(uint start, uint skip, Part bits, uint count) {
  const uvec4 bytes = bytes_at(start, skip, min(count, 16));
  const uvec4 low = count == 8 ? bytes.xyxy : bytes;
  const uvec4 high = count == 32 ? bytes_at(start + 16, skip, 16) : low;
  const uint mask = ((1u << bits.width) - 1) * EACH_BYTE;
  fields.low ^= ((low >> (bits.shift + 4 * LOW_QUADS / count * bits.width)) & mask)
                << bits.position;
  fields.high ^= ((high >> (bits.shift + 4 * HIGH_QUADS / count * bits.width)) & mask)
                 << bits.position;
}

// Moves each of the four lowest fields of each word to the bottom of a byte of its own.
uvec4 spread(uvec4 words, uint width) {
  const uvec4 four = words & ((1u << (4 * width)) - 1);
  const uvec4 pairs = four | (four << (16 - 2 * width));
  return (pairs | (pairs << (8 - width))) & (((1u << width) - 1) * EACH_BYTE);
}

void adjacent_codes(uint start, uint skip, Part bits) {
  const uvec4 bytes = bytes_at(start, skip, 4 * bits.width);
  const uvec4 shifts = 4 * bits.width * LOW_QUADS;
  fields.low ^= spread(bytes.xxxx >> shifts, bits.width) << bits.position;
  fields.high ^= spread(uvec4(bits.width == 1 ? bytes.x >> 16 : bytes.y) >> shifts, bits.width)
                 << bits.position;
}

void byte_field(inout uint field, uint at, Part bits) { field ^= read(byte_at(at), bits); }

void unit(uint at) { fields.unit = UNIT_BYTES == 1 ? byte_at(at) : half_at(at); }
void f32_unit(uint start, uint skip) { fields.unit = bytes_at(start, skip, 4).x; }
void offset_unit(uint at) { fields.offset_unit = half_at(at); }
