// One row of a dense view, read and written a piece of four elements at a time.
#ifndef LINE_GLSL
#define LINE_GLSL

#include "dense.glsl"

// A view's form is a specialization constant: its dtype, plus one of these.
const uint ABSENT = 0x000;
const uint STRIDED = 0x100;
const uint REPEATED = 0x200;  // its step is 0
const uint ALIGNED = 0x300;   // its step is 1, and every row starts on a multiple of 4 elements

struct Line {
  uint64_t base;  // the storage's address
  int64_t first;  // in elements
  int64_t step;
  uint form;
};

// Starts on a multiple of 4, and has 1 to 4 elements.
struct Piece {
  int64_t column;
  uint count;
};

layout(buffer_reference, buffer_reference_align = 1) buffer Bytes1 { uint8_t value; };
layout(buffer_reference, buffer_reference_align = 2) buffer Bytes2 { uint16_t value; };
layout(buffer_reference, buffer_reference_align = 4) buffer Bytes4 { uint value; };
layout(buffer_reference, buffer_reference_align = 8) buffer Bytes8 { uvec2 value; };
layout(buffer_reference, buffer_reference_align = 16) buffer Bytes16 { uvec4 value; };

uint dtype_of(Line line) { return line.form & 0xff; }
uint access_of(Line line) { return line.form & 0xff00; }
bool is_given(Line line) { return access_of(line) != ABSENT; }

uint64_t address_in(Line line, int64_t column) {
  const int64_t along = access_of(line) == ALIGNED ? column : column * line.step;
  return line.base + (uint64_t(line.first + along) << size_bits(dtype_of(line)));
}

uint64_t fetch_one(Line line, int64_t column) {
  const uint64_t address = address_in(line, column);
  switch (size_bits(dtype_of(line))) {
    case 0: return uint(Bytes1(address).value);
    case 1: return uint(Bytes2(address).value);
    case 2: return Bytes4(address).value;
    default: return packUint2x32(Bytes8(address).value);
  }
}

void put_one(Line line, int64_t column, uint64_t bits) {
  const uint64_t address = address_in(line, column);
  switch (size_bits(dtype_of(line))) {
    case 0: Bytes1(address).value = uint8_t(uint(bits)); break;
    case 1: Bytes2(address).value = uint16_t(uint(bits)); break;
    case 2: Bytes4(address).value = uint(bits); break;
    default: Bytes8(address).value = unpackUint2x32(bits);
  }
}

// What lies past the piece's count is arbitrary. An aligned vector never crosses a buffer's end.
Bits fetch(Line line, Piece piece) {
  if (access_of(line) == REPEATED) {
    return Bits(fetch_one(line, 0l));
  }
  if (access_of(line) == STRIDED) {
    Bits bits;
    [[unroll]] for (uint at = 0; at < 4; ++at) {
      bits[at] = fetch_one(line, piece.column + min(at, piece.count - 1));
    }
    return bits;
  }
  const uint64_t address = address_in(line, piece.column);
  switch (size_bits(dtype_of(line))) {
    case 0: return Bits((uvec4(Bytes4(address).value) >> uvec4(0, 8, 16, 24)) & 0xffu);
    case 1: {
      const uvec2 pairs = Bytes8(address).value;
      return Bits(uvec4(pairs.x & 0xffffu, pairs.x >> 16, pairs.y & 0xffffu, pairs.y >> 16));
    }
    case 2: return Bits(Bytes16(address).value);
    default: {
      const uvec4 low = Bytes16(address).value, high = Bytes16(address + 16).value;
      return Bits(packUint2x32(low.xy), packUint2x32(low.zw), packUint2x32(high.xy),
                  packUint2x32(high.zw));
    }
  }
}

void put_four(uint64_t address, uint size, Bits bits) {
  const uvec4 low = uvec4(bits);
  switch (size) {
    case 0: {
      const uvec4 bytes = (low & 0xffu) << uvec4(0, 8, 16, 24);
      Bytes4(address).value = bytes.x | bytes.y | bytes.z | bytes.w;
      break;
    }
    case 1: Bytes8(address).value = (low.xz & 0xffffu) | (low.yw << 16); break;
    case 2: Bytes16(address).value = low; break;
    default:
      Bytes16(address).value = uvec4(unpackUint2x32(bits.x), unpackUint2x32(bits.y));
      Bytes16(address + 16).value = uvec4(unpackUint2x32(bits.z), unpackUint2x32(bits.w));
  }
}

// Keeps the low bits of each component. A count of 0 writes nothing.
void put(Line line, Piece piece, Bits bits) {
  if (access_of(line) == ALIGNED && piece.count == 4) {
    put_four(address_in(line, piece.column), size_bits(dtype_of(line)), bits);
    return;
  }
  [[unroll]] for (uint at = 0; at < 4; ++at) {
    if (at < piece.count) {
      put_one(line, piece.column + at, bits[at]);
    }
  }
}

vec4 load_floats(Line line, Piece piece) { return to_floats(fetch(line, piece), dtype_of(line)); }

i64vec4 load_integers(Line line, Piece piece) {
  return to_integers(fetch(line, piece), dtype_of(line));
}

float read_float(Line line, int64_t column) {
  return to_floats(Bits(fetch_one(line, column)), dtype_of(line)).x;
}

int64_t read_integer(Line line, int64_t column) {
  return to_integers(Bits(fetch_one(line, column)), dtype_of(line)).x;
}

// Piece number `index` of a row. Past the row's end it is the first, with a count of 0.
Piece piece_at(int64_t index, int64_t width) {
  const int64_t rest = width - 4 * index;
  return rest > 0 ? Piece(4 * index, uint(min(rest, 4l))) : Piece(0l, 0u);
}

// A piece that is safe to read, even where there is nothing to write.
Piece readable(Piece piece) { return Piece(piece.column, max(piece.count, 1)); }

bvec4 within(Piece piece) { return lessThan(uvec4(0, 1, 2, 3), uvec4(piece.count)); }

#endif
