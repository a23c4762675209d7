// Gathers the slots of a `moe_linear`, one for each id of view 2, into batches by expert. Bad ids
// count as one more expert. Atomics hand out the places, so the order may differ from run to run.
// No result does: a row's sums do not depend on its batch.
#version 460
#include "faults.glsl"
#include "rows.glsl"
#include "products/routes.glsl"

// The launches, in order. If a batch is one row, PLACE is enough.
const uint CLEAR = 0, COUNT = 1, ALLOT = 2, PLACE = 3;

layout(local_size_x = 128) in;

layout(buffer_reference, buffer_reference_align = 4) buffer Counters { uint at[]; };

PARAMETERS {
  Rows rows;
  int64_t experts, batch_count;
  uint64_t batches, places;
  Counters ranks;   // of each slot among its expert's
  Counters counts;  // of each expert's slots, and then of all batches
  Counters firsts;  // each expert's first batch
  uint batch_rows, stage;
};

#include "locate.glsl"

void place(uint slot, uint expert) {
  uint batch = slot, row = 0, length = 1;
  if (batch_rows > 1) {
    const uint rank = ranks.at[slot];
    batch = firsts.at[expert] + rank / batch_rows;
    row = rank % batch_rows;
    length = min(batch_rows, counts.at[expert] - rank);
  }
  Places(places + 16 * batch_rows * uint64_t(batch)).of_row[row] = Place(slot, lines[1].first);
  if (row == 0) {
    BatchAt(batches + 16 * uint64_t(batch)).batch = Batch(expert < experts ? expert : -1l, length);
  }
}

void main() {
  const int64_t index = group_index() * 128 + gl_LocalInvocationID.x;
  const uint total = uint(experts) + 1;
  if (stage == CLEAR) {
    if (index <= total) {
      counts.at[uint(index)] = 0;
    }
    if (index < batch_count) {
      BatchAt(batches + 16 * index).batch = Batch(0l, 0l);
    }
  } else if (stage == ALLOT) {
    if (index < total) {
      const uint wanted = (counts.at[uint(index)] + batch_rows - 1) / batch_rows;
      firsts.at[uint(index)] = atomicAdd(counts.at[total], wanted);
    }
  } else if (index < rows.count) {
    locate(index);
    const int64_t id = read_integer(lines[2], 0l);
    const bool is_bad = id < 0 || id >= experts;
    const uint expert = uint(is_bad ? experts : id);
    if (stage == COUNT) {
      ranks.at[uint(index)] = atomicAdd(counts.at[expert], 1);
      return;
    }
    place(uint(index), expert);
    if (is_bad) {
      report(index, id);
    }
  }
}
