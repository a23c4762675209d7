// Runs of any block format, packed or not, and their values. The arithmetic is that of the SDK's
// block.hpp, step for step.
#include "blocks/format.glsl"
#include "blocks/field_reader.glsl"
#include "blocks/planes.glsl"

shared float codebook[HAS_CODEBOOK ? 16 : 1];

// Every thread of the workgroup calls this first.
void share_codebook(Blocks blocks) {
  if (HAS_CODEBOOK) {
    for (uint code = gl_LocalInvocationIndex; code < 16; code += gl_WorkGroupSize.x) {
      const uint word = uvec4(blocks.codebook_low, blocks.codebook_high)[code / 4];
      codebook[code] = float(bitfieldExtract(int(word), int(8 * (code % 4)), 8));
    }
    barrier();
  }
}

Run load_plain(Blocks blocks, uint64_t index) {
  const uint block_runs = BLOCK_LENGTH / RUN;
  block = blocks.codes + (index >> findMSB(block_runs)) * BLOCK_BYTES;
  grid = blocks.grid;
  Run run = NO_RUN;
  [[unroll]] for (uint group = 0; group < RUN_GROUPS; ++group) {
    fields = Fields(uvec4(0), uvec4(0), 0, 0, 0, 0);
    decode_fields(uint(index) % block_runs * RUN_GROUPS + group);
    run.low = group == 0 ? fields.low : run.low;
    run.high = group == 0 ? fields.high : fields.low;
    run.factors |= (fields.scale | (fields.offset << SCALE_BITS)) << (8 * FACTOR_BYTES * group);
    run.units[group] = fields.unit | (fields.offset_unit << 16);
  }
  return run;
}

// Run number `index` of the storage.
Run load_run(Blocks blocks, uint64_t index) {
  return IS_PACKED ? load_packed(blocks, index) : load_plain(blocks, index);
}

float unit_value(uint bits) {
  switch (UNIT) {
    case UNIT_F16: return unit_from_half(bits);
    case UNIT_F32: return uintBitsToFloat(bits);
    case UNIT_HALF_E8M0: return uintBitsToFloat(bits < 2 ? 0x00200000u << bits : (bits - 1) << 23);
    default: return unit_from_half(bits == 0x7f ? 0 : (bits & 0x7f) << 7) * 128;
  }
}

// value = scale * (level - zero_point) - offset
struct Scaling {
  float scale, offset, zero_point;
};

Scaling scaling_of(Run run, uint octet) {
  const Fields group = factors_of(run, 8 * octet / GROUP);
  precise float scale = unit_value(group.unit);
  if (SCALE_BITS != 0) {
    scale = scale * (1.0 / (1u << UNIT_SHIFT)) * float(int(group.scale) - SCALE_ZERO);
  }
  const float offset_unit = unit_from_half(group.offset_unit);
  precise float offset =
      OFFSET == OFFSET_MULTIPLE ? offset_unit * float(group.offset) : -offset_unit;
  return Scaling(scale, HAS_OFFSET_UNIT ? offset : 0,
                 float(OFFSET == OFFSET_ZERO_POINT ? group.offset : ZERO_POINT));
}

// GPUs convert integers slowly. A code in the mantissa of a power of two needs only a subtraction.
vec4 levels_of(uint quad, Scaling scaling) {
  if (HAS_CODEBOOK) {
    const uvec4 codes = (uvec4(quad) >> uvec4(0, 8, 16, 24)) & 15;
    return vec4(codebook[codes.x], codebook[codes.y], codebook[codes.z], codebook[codes.w]);
  }
  const vec4 powers = vec4(1 << 23, 1 << 15, 1 << 23, 1 << 15);
  const uint mask = (1u << CODE_BITS) - 1;
  const uvec4 masks = uvec4(mask, mask << 8, mask, mask << 8);
  const uvec4 bits = (uvec2(quad, quad >> 16).xxyy & masks) | floatBitsToUint(powers);
  precise vec4 levels = uintBitsToFloat(bits) - (powers + scaling.zero_point);
  return levels;
}

// Where there is an offset, every product is exact in f32, so a fused one changes no bit.
vec4 scaled(vec4 levels, Scaling scaling) {
  precise vec4 values = HAS_OFFSET_UNIT ? fma(vec4(scaling.scale), levels, vec4(-scaling.offset))
                                        : scaling.scale * levels;
  return values;
}
