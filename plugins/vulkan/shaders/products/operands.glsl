// Runs of a product's operands: 32 quantized values, or 8 dense ones. A dense operand's form is
// ALIGNED if its runs are all whole and start on 16 bytes. The shader's own constants start at 7.
#include "rows.glsl"

layout(local_size_x_id = 6) in;

#include "blocks/runs.glsl"
#include "products/tile.glsl"

const uint THREADS = gl_WorkGroupSize.x;
const uint X_DTYPE = form_1 & 0xff;
const uint W_DTYPE = form_2 & 0xff;
const uint W_RUN = IS_QUANTIZED ? RUN : 8;
const uint W_OCTETS = W_RUN / 8;

// Zeros stand for what lies past the depth, though the run itself must start before it.
Run load_dense(Line line, int64_t start, int64_t step, uint column) {
  const uint bytes = dtype_of(line) == F32 ? 4 : 2;
  Run run = NO_RUN;
  if (access_of(line) == ALIGNED) {
    const uint64_t first = line.base + start * bytes + column * bytes;
    run.low = load_words(first, 4);
    run.high = load_words(first + 16, bytes == 4 ? 4 : 0);
    return run;
  }
  [[unroll]] for (uint index = 0; index < 8; ++index) {
    const int64_t element = start + min(column + index, depth - 1) * step;
    const uint stored = load_bytes(line.base + element * bytes, bytes);
    const uint bits = column + index < depth ? stored : 0;
    if (index * bytes < 16) {
      run.low[index * bytes / 4 % 4] |= bits << (8 * (index * bytes % 4));
    } else {
      run.high[index % 4] = bits;
    }
  }
  return run;
}

Run load_x(int64_t start, uint column) { return load_dense(lines[1], start, x_step, column); }

Run load_w(int64_t start, uint column) {
  return IS_QUANTIZED ? load_run(blocks, (uint64_t(start) >> 5) + column / RUN)
                      : load_dense(lines[2], start, w_step, column);
}

mat2x4 dense_values(Run run, uint dtype) {
  if (dtype == F32) {
    return mat2x4(uintBitsToFloat(run.low), uintBitsToFloat(run.high));
  }
  if (dtype == F16) {
    return mat2x4(unpackHalf2x16(run.low.x), unpackHalf2x16(run.low.y), unpackHalf2x16(run.low.z),
                  unpackHalf2x16(run.low.w));
  }
  const vec4 even = uintBitsToFloat(run.low << 16);
  const vec4 odd = uintBitsToFloat(run.low & 0xffff0000u);
  return mat2x4(even.x, odd.x, even.y, odd.y, even.z, odd.z, even.w, odd.w);
}

mat2x4 w_levels(Run run, uint octet, Scaling scaling) {
  const uvec2 quads = codes_of(run, octet);
  return mat2x4(levels_of(quads.x, scaling), levels_of(quads.y, scaling));
}

mat2x4 w_values(Run run, uint octet) {
  if (!IS_QUANTIZED) {
    return dense_values(run, W_DTYPE);
  }
  const Scaling scaling = scaling_of(run, octet);
  const mat2x4 levels = w_levels(run, octet, scaling);
  return mat2x4(scaled(levels[0], scaling), scaled(levels[1], scaling));
}
