// Between a format's own blocks and planes.
#include "kernels/blocks.hpp"

namespace tensoryard::vulkan {
namespace {

constexpr int threads = 128;

/// A thread of the shader takes `length` values.
void repack(Job& job, const Shader& shader, sdk::View plain, sdk::View packed, int length) {
  const struct {
    Blocks plain, packed;
    std::int64_t runs;
  } parameters{Blocks::of(job.call, plain), Blocks::of(job.call, packed),
               plain.count() / run_length};
  job.launch(shader, with_format({}, packed), parameters,
             sdk::ceil_div(plain.count() / length, threads));
}

void pack(Job& job) {
  repack(job, shaders::pack, job.call.operand(0), job.call.result(), run_length);
}

void unpack(Job& job) {
  const sdk::View plain = job.call.result();
  repack(job, shaders::unpack, plain, job.call.operand(0), info(plain.dtype()).block_length);
}

}  // namespace

void add_packing(sdk::Kernels& kernels) {
  kernels.add(sdk::Packing{plane_packing, packed_bytes, Job::run<pack>, Job::run<unpack>});
}

}  // namespace tensoryard::vulkan
