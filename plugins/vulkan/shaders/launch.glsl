// What every shader starts with.
#ifndef LAUNCH_GLSL
#define LAUNCH_GLSL

#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_shader_subgroup_extended_types_int64 : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_shader_subgroup_shuffle : require

// SignedZeroInfNanPreserve and RoundingModeRTE, for f32. With them go Int16 and Int8, since the
// optimizer may fold a narrow store's value into a constant without asking for those.
spirv_execution_mode(capabilities = [4466, 22, 39], 4461, 32);
spirv_execution_mode(capabilities = [4467], 4462, 32);

// The kernel's struct of parameters, laid out as C++ does: `PARAMETERS { float eps; };`
#define PARAMETERS layout(binding = 0, scalar) uniform Parameters

layout(push_constant, scalar) uniform Launch {
  int64_t first_group;
  uint64_t fault;
} launch;

// Below the count that the kernel asked for.
int64_t group_index() {
  return launch.first_group + int64_t(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x);
}

// Of numbers that are not negative. Dividing 64 bits takes a hundred instructions.
int64_t quotient(int64_t value, int64_t divisor) {
  if (((value | divisor) >> 32) == 0) {
    return int64_t(uint(value) / uint(divisor));
  }
  return value / divisor;
}

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

#endif
