// From the planes of planes.glsl back to a format's blocks. A thread makes one block.
#version 460
#include "blocks/format.glsl"
#include "blocks/field_writer.glsl"
#include "blocks/planes.glsl"

layout(local_size_x = 128) in;

PARAMETERS {
  Blocks plain, packed;
  int64_t runs;
};

uvec4 sixteen_codes(Run run, uint first_octet) {
  return uvec4(codes_of(run, first_octet), codes_of(run, first_octet + 1));
}

void main() {
  const int64_t index = group_index() * 128 + gl_LocalInvocationID.x;
  const int64_t first_run = index * (BLOCK_LENGTH / RUN);
  if (first_run >= runs) {
    return;
  }
  block = plain.codes + index * BLOCK_BYTES;
  [[dont_unroll]] for (uint at = 0; at < BLOCK_BYTES; ++at) { store_bytes(block + at, 1, 0); }
  [[dont_unroll]] for (uint group = 0; group < BLOCK_LENGTH / GROUP; ++group) {
    const Run run = load_packed(packed, first_run + group / RUN_GROUPS);
    fields = factors_of(run, group % RUN_GROUPS);
    fields.low = sixteen_codes(run, 2 * (group % RUN_GROUPS));
    fields.high = sixteen_codes(run, 2);
    decode_fields(group);
  }
}
