// Aligned loads and stores whose size is known when the pipeline is made. One of 0 does nothing.
#include "line.glsl"

uint load_bytes(uint64_t address, uint count) {
  return count == 4   ? Bytes4(address).value
         : count == 2 ? uint(Bytes2(address).value)
         : count == 1 ? uint(Bytes1(address).value)
                      : 0;
}

uvec4 load_words(uint64_t address, uint count) {
  return count == 4   ? Bytes16(address).value
         : count == 2 ? uvec4(Bytes8(address).value, 0, 0)
                      : uvec4(load_bytes(address, 4 * count), 0, 0, 0);
}

void store_bytes(uint64_t address, uint count, uint bits) {
  if (count == 4) {
    Bytes4(address).value = bits;
  } else if (count == 2) {
    Bytes2(address).value = uint16_t(bits);
  } else if (count == 1) {
    Bytes1(address).value = uint8_t(bits);
  }
}

void store_words(uint64_t address, uint count, uvec4 words) {
  if (count == 4) {
    Bytes16(address).value = words;
  } else if (count == 2) {
    Bytes8(address).value = words.xy;
  } else {
    store_bytes(address, 4 * count, words.x);
  }
}
