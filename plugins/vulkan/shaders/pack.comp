// From a format's blocks to the planes of planes.glsl. A thread moves one run.
#version 460
#include "launch.glsl"

layout(local_size_x = 128) in;

#include "blocks/runs.glsl"

PARAMETERS {
  Blocks plain, packed;
  int64_t runs;
};

void main() {
  const int64_t index = group_index() * 128 + gl_LocalInvocationID.x;
  if (index < runs) {
    store_packed(packed, index, load_plain(plain, index));
  }
}
