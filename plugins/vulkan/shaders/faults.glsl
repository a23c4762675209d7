// Reporting bad data, from a launch that has a Refusal.
#ifndef FAULTS_GLSL
#define FAULTS_GLSL

#include "launch.glsl"

layout(buffer_reference, buffer_reference_align = 8) buffer FaultSlot {
  uint64_t low, high;
};

// The position leads both words, so both end up with a half of the value at the least position.
void report(int64_t position, int64_t value) {
  const uint64_t lead = uint64_t(min(position, 0xfffffffel)) << 32;
  atomicMin(FaultSlot(launch.fault).low, lead | uint(value));
  atomicMin(FaultSlot(launch.fault).high, lead | uint(value >> 32));
}

#endif
