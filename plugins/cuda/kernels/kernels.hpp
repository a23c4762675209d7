// What each kernel file offers to the others.
#pragma once

#include <tensoryard/sdk/plugin.hpp>

namespace tensoryard::cuda {

void add_decoding(sdk::Kernels& kernels);
void add_elementwise(sdk::Kernels& kernels);
void add_generators(sdk::Kernels& kernels);
void add_modulation(sdk::Kernels& kernels);
void add_movement(sdk::Kernels& kernels);
void add_norms(sdk::Kernels& kernels);
void add_packing(sdk::Kernels& kernels);
void add_products(sdk::Kernels& kernels);
void add_quantize(sdk::Kernels& kernels);
void add_reductions(sdk::Kernels& kernels);

/// The layout that panels.cuh describes.
inline constexpr const char* panel_packing = "cuda_panels";
inline constexpr const char* no_packing = nullptr;

/// One kernel's address, to ask the driver which build of the code it would run.
const void* any_kernel();

// These queue their work on the call's stream. The views have one shape, and are not empty.
void cast_into(const sdk::Call& call, sdk::View source, sdk::View target);
void decode_into(const sdk::Call& call, sdk::View source, sdk::View target);
void add_into(const sdk::Call& call, sdk::View a, sdk::View b, sdk::View target);
void fill_with(const sdk::Call& call, const TyValue& value, sdk::View target);

/// False, with nothing done, unless this is a plain copy that swaps the dense axis for another.
bool transpose_into(const sdk::Call& call, sdk::View source, sdk::View target);

/// The input of a quantized `linear` with few rows: bf16, and each row starts on 16 bytes.
struct Activations {
  const Bfloat16* first;
  std::int64_t rows, pitch;
};

// The call's `linear` on `x`, into a contiguous result.
void multiply_panels(const sdk::Call& call, const Activations& x);
void multiply_groups(const sdk::Call& call, const Activations& x);

}  // namespace tensoryard::cuda
