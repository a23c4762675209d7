// The words in which a decoder in shaders/formats says where a group's bits lie, as the SDK's
// `fields` functions do. Places count bytes from the start of the block. One of a run of bytes is
// a constant `start` plus a `skip`, which is a multiple of the run's length or of 16, so that its
// alignment is known when the pipeline is made.
//
// field_reader.glsl gives the first six words their meaning, or field_writer.glsl the reverse.

// `width` bits that lie at `shift` in what is stored, and at `position` in the field.
struct Part {
  uint width, shift, position;
};

// One group, unpacked. The units are their stored bits.
struct Fields {
  uvec4 low, high;  // codes 0 to 15 and 16 to 31, a byte each
  uint scale, offset, unit, offset_unit;
};

layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };

uint64_t block;
uint64_t grid;
Fields fields;

// Each of `count` bytes holds bits of the codes that are `count` apart, from the lowest up.
void interleaved_codes(uint start, uint skip, Part bits, uint count);
// Each code has 1 or 2 bits, which follow those of the code before.
void adjacent_codes(uint start, uint skip, Part bits);
void byte_field(inout uint field, uint at, Part bits);
void unit(uint at);
void f32_unit(uint start, uint skip);
void offset_unit(uint at);

uint read(uint stored, Part bits) {
  return ((stored >> bits.shift) & ((1u << bits.width) - 1)) << bits.position;
}

uint byte_at(uint at) { return uint(Bytes1(block + at).value); }
uint half_at(uint at) { return uint(Bytes2(block + at).value); }

// 4, 8 or 16 bytes, from the aligned words that hold them. Any more components are arbitrary.
uvec4 bytes_at(uint start, uint skip, uint count) {
  const uint64_t address = block + (start + skip);
  if (count == 16 && (BLOCK_BYTES | start) % 16 == 0) {
    return Bytes16(address).value;
  }
  const bool is_aligned = (BLOCK_BYTES | start) % 4 == 0;
  const uint excess = is_aligned ? 0 : uint(address) % 4;
  Words words = Words(address - excess);
  const uvec4 at = min(uvec4(0, 1, 2, 3), count / 4 - 1);
  const uvec4 low = uvec4(words.at[0], words.at[at.y], words.at[at.z], words.at[at.w]);
  const uvec4 high = mix(low.yzww, uvec4(words.at[(excess + count - 1) / 4]), equal(at, at.wwww));
  return mix(uvec4((u64vec4(low) | (u64vec4(high) << 32)) >> (8 * excess)), low, bvec4(is_aligned));
}

void scale(uint at, Part bits) { byte_field(fields.scale, at, bits); }
void offset(uint at, Part bits) { byte_field(fields.offset, at, bits); }
void codes(uint start, uint skip, Part bits) { interleaved_codes(start, skip, bits, GROUP); }

// The first half of the codes are the low nibbles of these bytes, and the rest the high ones.
void split_nibbles(uint start, uint skip) {
  interleaved_codes(start, skip, Part(4, 0, 0), GROUP / 2);
}

// These two are stored in two's complement, and unpacked with a bias. The reader joins bits with
// an exclusive or, so flipping the top one first serves both ways.
void signed_codes(uint start, uint skip) {
  fields.low ^= 128 * EACH_BYTE;
  fields.high ^= 128 * EACH_BYTE;
  codes(start, skip, Part(8, 0, 0));
}

void signed_scale(uint at) {
  fields.scale ^= 128;
  scale(at, Part(8, 0, 0));
}

// Eight scales and offsets in 12 bytes. Those of the last four groups are a nibble each, topped by
// the two bits that an earlier group left free.
void six_bit_factors(uint at, uint group) {
  const bool is_late = group >= 4;
  const Part top = Part(2, is_late ? 6 : 4, 4);
  const uint first = at + group % 4;
  scale(first, top);
  offset(first + 4, top);
  scale(is_late ? first + 8 : first, Part(4, 0, 0));
  offset(is_late ? first + 8 : first + 4, Part(4, is_late ? 4 : 0, 0));
}

// The words below have no reverse: `pack` leaves the formats that use them as they are.

// Each byte is a fraction of 256, and each of 16 codes is a digit of one in base 3.
void ternary_codes(uint first, uvec4 bytes, uvec4 digits) {
  const uint even = 0x00ff00ff;
  const uvec4 powers = mix((uvec4(0x1b090301) >> (8 * (digits % 4))) & 255, uvec4(81),
                           equal(digits, uvec4(4)));
  const uvec4 low = (((bytes & even) * powers) & even) * 3;
  const uvec4 high = ((((bytes >> 8) & even) * powers) & even) * 3;
  const uvec4 quads = ((low >> 8) & even) | (high & ~even);
  if (first == 0) {
    fields.low = quads;
  } else {
    fields.high = quads;
  }
}

// Seven signs, and an eighth that makes the number of ones even.
uint even_signs(uint stored, uint shift) {
  const uint seven = (stored >> shift) & 127;
  return seven | ((bitCount(seven) & 1) << 7);
}

// The SDK's `grid_codes` gives the order within an entry. Each code's top bit is a sign.
uint grid_entry(uint index) {
  const uint entry = uint(Bytes2(grid + 2 * index).value);
  return entry | (entry << 12);
}

void signed_quad(uint quad, uint codes, uint signs) {
  codes |= ((signs & 15) * 0x01020408) & (8 * EACH_BYTE);
  if (quad < 4) {
    fields.low[quad % 4] = codes;
  } else {
    fields.high[quad % 4] = codes;
  }
}

void four_from_grid(uint point, uint index, uint signs) {
  signed_quad(point, grid_entry(index) & (15 * EACH_BYTE), signs);
}

void eight_from_grid(uint point, uint index, uint signs) {
  const uint entry = grid_entry(index);
  signed_quad(2 * point, entry & (3 * EACH_BYTE), signs);
  signed_quad(2 * point + 1, (entry >> 2) & (3 * EACH_BYTE), signs >> 4);
}

// Made by the build: every decoder, and `decode_fields`, which calls number DECODER.
#include "decoders.glsl"
