// CUDA's sinf and cosf reduce a very large argument in a local array. They are built apart, so
// that local memory can be an error in every other kernel.
#include "device/map.cuh"

namespace tensoryard::cuda {

template void run_floats<sdk::elementwise::Sin>(const sdk::Call& call);
template void run_floats<sdk::elementwise::Cos>(const sdk::Call& call);

}  // namespace tensoryard::cuda
