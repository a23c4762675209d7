// Between a format's own blocks and panels. A thread takes one block.
#include "device/weights.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int threads = 128;

struct Repacking {
  Weights packed;
  std::byte* plain;
  std::int64_t blocks;
};

template <class Block, bool Packs>
__global__ __launch_bounds__(threads) void repack(const __grid_constant__ Repacking job) {
  using Packed = Panels<Block>;
  if (thread_item() >= job.blocks) {
    return;
  }
  Block& block = reinterpret_cast<Block*>(job.plain)[thread_item()];
  const Packed panels{job.packed.base, job.packed.layout};
  const std::int64_t element = thread_item() * Packed::length;
  auto at = panels.place(element / job.packed.columns, element % job.packed.columns);

  const auto carry = [](auto& plain, auto& packed) {
    (Packs ? packed : plain) = Packs ? plain : packed;
  };
  carry(block.unit, *panels.unit(at));
  if constexpr (Packed::has_offsets) {
    carry(block.offset_unit, *panels.offset_unit(at));
  }
  TY_KEEP_LOOP for (int group = 0; group < Packed::length / Packed::group; ++group) {
    if constexpr (Packs) {
      panels.write(at, formats::unpack(block, group));
    } else {
      formats::assemble(block, group, panels.read(at));
    }
    at.column += Packed::group;
  }
}

template <bool Packs>
void run(const sdk::Call& call) {
  const sdk::View packed = Packs ? call.result() : call.operand(0);
  const sdk::View plain = Packs ? call.operand(0) : call.result();
  const Stream& stream = stream_of(call);
  const Current current(stream.device());
  check(cudaMemsetAsync(call.result().base(), 0, call.result().storage().bytes, stream.handle()),
        "clear memory");
  formats::visit_format(plain.dtype(), [&]<class Block>() {
    const std::int64_t blocks = plain.count() / Block::format.length;
    launch(call, repack<Block, Packs>, thread_each(blocks, threads),
           {Weights::of(packed), plain.base(), blocks});
  });
}

std::int64_t packed_bytes(const TyStorage& plain) {
  std::int64_t bytes = 0;
  formats::visit_format(Dtype{plain.dtype},
                        [&]<class Block>() { bytes = Panels<Block>::layout_of(plain).end; });
  return bytes;
}

}  // namespace

void add_packing(sdk::Kernels& kernels) {
  kernels.add(sdk::Packing{panel_packing, packed_bytes, run<true>, run<false>});
}

}  // namespace tensoryard::cuda
