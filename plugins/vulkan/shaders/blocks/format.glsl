// The SDK's `Format`, as specialization constants in the order of kernels/blocks.cpp:
//
//   value = unit * (scale - SCALE_ZERO) * level(code) - offset
#include "blocks/words.glsl"

layout(constant_id = 16) const int DECODER = -1;  // its place in shaders/formats; -1 if dense
layout(constant_id = 17) const bool IS_PACKED = false;
layout(constant_id = 18) const uint BLOCK_BYTES = 0;
layout(constant_id = 19) const uint BLOCK_LENGTH = 32;
layout(constant_id = 20) const uint SPAN = 32;   // values that share a unit
layout(constant_id = 21) const uint GROUP = 32;  // values that share a scale
layout(constant_id = 22) const uint CODE_BITS = 8;
layout(constant_id = 23) const uint ZERO_POINT = 0;
layout(constant_id = 24) const bool HAS_CODEBOOK = false;
layout(constant_id = 25) const uint UNIT = 0;
layout(constant_id = 26) const uint UNIT_BYTES = 2;
layout(constant_id = 27) const uint UNIT_SHIFT = 0;
layout(constant_id = 28) const uint SCALE_BITS = 0;
layout(constant_id = 29) const int SCALE_ZERO = 0;
layout(constant_id = 30) const uint OFFSET = 0;
layout(constant_id = 31) const uint OFFSET_BITS = 0;

const uint UNIT_F16 = 0, UNIT_F32 = 1, UNIT_HALF_E8M0 = 2, UNIT_HALF_E4M3 = 3;
const uint OFFSET_NONE = 0, OFFSET_MULTIPLE = 1, OFFSET_ADDED = 2, OFFSET_ZERO_POINT = 3;

const bool IS_QUANTIZED = DECODER >= 0;
const bool HAS_OFFSET_UNIT = OFFSET == OFFSET_MULTIPLE || OFFSET == OFFSET_ADDED;
const uint EACH_BYTE = 0x01010101;

// A storage in a block format. Unless it is packed, its blocks lie at `codes`.
struct Blocks {
  uint64_t codes, top_codes, factors, units;
  uint64_t grid;
  uvec2 codebook_low, codebook_high;
};
