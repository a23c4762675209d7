// Gives the words of fields.glsl the meaning of writing a group into a block that started as zeros.
#include "blocks/fields.glsl"

void set_bits(uint at, uint bits) { store_bytes(block + at, 1, byte_at(at) | bits); }

uint written(uint field, Part bits) {
  return read(field, Part(bits.width, bits.position, bits.shift));
}

uint code(uint index) {
  return (index < 16 ? fields.low : fields.high)[index / 4 % 4] >> (8 * (index % 4));
}

void interleaved_codes(uint start, uint skip, Part bits, uint count) {
  [[dont_unroll]] for (uint index = 0; index < GROUP; ++index) {
    set_bits(start + skip + index % count, written(code(index), bits)
                                               << (index / count * bits.width));
  }
}

void adjacent_codes(uint start, uint skip, Part bits) {
  [[dont_unroll]] for (uint index = 0; index < GROUP; ++index) {
    const uint bit = index * bits.width;
    set_bits(start + skip + bit / 8, written(code(index), bits) << (bit % 8));
  }
}

void byte_field(inout uint field, uint at, Part bits) { set_bits(at, written(field, bits)); }

void whole_bytes(uint at, uint count, uint field) {
  for (uint index = 0; index < count; ++index) {
    store_bytes(block + (at + index), 1, field >> (8 * index));
  }
}

void unit(uint at) { whole_bytes(at, UNIT_BYTES, fields.unit); }
void f32_unit(uint start, uint skip) { unit(start + skip); }
void offset_unit(uint at) { whole_bytes(at, 2, fields.offset_unit); }
