// A workgroup as teams of a power of two threads, each of which can merge a value from all its
// members. The subgroups may have any size.
//
// The shader defines `State` and `State merged(State a, State b, uint how)`, which commutes.

layout(local_size_x = 256) in;
layout(constant_id = 6) const uint team_bits = 8;
const uint team_size = 1 << team_bits;

// Subgroups are full, since 256 is a multiple of every size, but they need not hold consecutive
// local ids.
uint thread_index() { return gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID; }
uint member() { return thread_index() & (team_size - 1); }
int64_t team_index() { return (group_index() << (8 - team_bits)) + (thread_index() >> team_bits); }

shared State subtotals[256];

// The same in every member. All threads of the workgroup must call it together.
State team_fold(State state, uint how) {
  [[unroll]] for (uint distance = 1; distance < team_size; distance *= 2) {
    if (distance < gl_SubgroupSize) {
      state = merged(state, subgroupShuffleXor(state, distance), how);
    }
  }
  if (team_size <= gl_SubgroupSize) {
    return state;
  }
  barrier();  // after the last fold's reads
  if (gl_SubgroupInvocationID == 0) {
    subtotals[gl_SubgroupID] = state;
  }
  barrier();
  const uint subgroups = team_size / gl_SubgroupSize;
  const uint first = gl_SubgroupID & ~(subgroups - 1);
  state = subtotals[first];
  for (uint other = 1; other < subgroups; ++other) {
    state = merged(state, subtotals[first + other], how);
  }
  return state;
}
