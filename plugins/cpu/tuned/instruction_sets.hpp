// The files in simd/ are compiled once for each instruction set, into a namespace of its name.
#pragma once

#include <tensoryard/sdk/plugin.hpp>

namespace tensoryard::cpu {

namespace portable {
void add_kernels(sdk::Kernels& kernels);
}
namespace neon {
void add_kernels(sdk::Kernels& kernels);
}
namespace avx2 {
void add_kernels(sdk::Kernels& kernels);
}
namespace avx512 {
void add_kernels(sdk::Kernels& kernels);
void add_kernels_with_bf16(sdk::Kernels& kernels);
}  // namespace avx512

struct InstructionSet {
  const char* name;
  bool (*is_supported)();
  void (*add_kernels)(sdk::Kernels&);
};

/// The best that this CPU has, and no better than the one named `limit`, if that is a name of one.
const InstructionSet& best_instruction_set(std::string_view limit);

}  // namespace tensoryard::cpu
