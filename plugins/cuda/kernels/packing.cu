// Between a format's own blocks and panels.
#include "device/weights.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int warps = 4;
constexpr int threads = warps * warp_lanes;

struct Repacking {
  Weights plain, packed;
  std::int64_t first, row_stride;  // the view of `plain`, in elements
  std::int64_t rows;
  unsigned parts;  // of a panel, each with a step for every warp
};

/// For each row and t, the quads of each step. The extra vector keeps accesses on different banks.
using Quads = std::array<std::array<std::array<Vector<std::uint32_t, step_slices>, warps + 1>, 4>,
                         panel_rows>;

/// Neighbouring threads unpack neighbouring groups into shared memory. Each warp then makes a step.
template <class Block>
__global__ __launch_bounds__(threads) void pack(const __grid_constant__ Repacking job) {
  using Packed = Panels<Block>;
  constexpr unsigned row_groups = warps * Packed::step_groups;
  constexpr unsigned height = threads / row_groups;
  auto& quads = ptx::shared<Quads>();
  const std::int64_t panel = blockIdx.x / job.parts;
  const std::int64_t first_step = std::int64_t{blockIdx.x % job.parts} * warps;
  const auto has_step = [&](unsigned step) {
    return (first_step + step) * step_columns < job.packed.columns;
  };
  const unsigned step = threadIdx.x % row_groups / Packed::step_groups;
  const unsigned index = threadIdx.x % Packed::step_groups;
  const std::int64_t column = ((first_step + step) * step_columns) + (index * Packed::group);
  ptx::await_turn();

  const std::int64_t first_row = (panel * panel_rows) + (threadIdx.x / row_groups);
  auto groups = job.plain.groups<Block, panel_rows / height, false>([&](int turn) {
    return job.first + (std::min(first_row + (turn * height), job.rows - 1) * job.row_stride) +
           std::min(column, job.packed.columns - Packed::group);
  });
  TY_UNROLLED for (unsigned turn = 0; turn < groups.size(); ++turn) {
    const unsigned row = (turn * height) + (threadIdx.x / row_groups);
    if (first_row + (turn * height) >= job.rows || column >= job.packed.columns) {
      groups[turn] = {};
    }
    TY_UNROLLED for (int slice = 0; slice < Packed::group_slices; ++slice) {
      const Slice lanes = Packed::to_lanes(sdk::load<Slice>(&groups[turn].quads[4 * slice]));
      TY_UNROLLED for (int t = 0; t < 4; ++t) {
        quads[row][t][step][(index * Packed::group_slices) + slice] = lanes[t];
      }
    }
    if (has_step(step)) {  // the groups of a span all write its unit
      Packed(job.packed.panel(panel), first_step + step).write_factors(row, index, groups[turn]);
    }
  }
  __syncthreads();

  const unsigned warp = threadIdx.x / warp_lanes;
  const unsigned lane = threadIdx.x % warp_lanes;
  std::array<std::uint32_t, Packed::code_words> words{};
  TY_UNROLLED for (int row = 0; row < lane_rows; ++row) {
    const auto slices = quads[(8 * row) + (lane / 4)][lane % 4][warp];
    TY_UNROLLED for (int slice = 0; slice < step_slices; ++slice) {
      Packed::each_field(row, slice, [&](typename Packed::Field field) {
        words[field.word] |= field.bits.write(slices[slice], formats::each_byte);
      });
    }
  }
  if (has_step(warp)) {
    Packed(job.packed.panel(panel), first_step + warp).write(lane, words);
  }
}

/// A thread takes one block, which starts as zeros.
template <class Block>
__global__ __launch_bounds__(threads) void unpack(const __grid_constant__ Repacking job) {
  constexpr int length = Block::format.length;
  ptx::await_turn();
  if (thread_item() * length < job.rows * job.packed.columns) {
    Block& block = reinterpret_cast<Block*>(job.plain.base)[thread_item()];
    TY_KEEP_LOOP for (int group = 0; group < length / Panels<Block>::group; ++group) {
      formats::assemble(block, group,
                        job.packed.packed_group<Block>((thread_item() * length) +
                                                       (group * Panels<Block>::group)));
    }
  }
}

/// All the rows of a storage.
TyTensor whole(sdk::View view) {
  const TyStorage& storage = view.storage();
  return {.size = sizeof(TyTensor),
          .storage = &storage,
          .rank = 2,
          .shape = {storage.matrices * storage.rows, storage.columns},
          .strides = {storage.columns, 1}};
}

void run_pack(const sdk::Call& call) { pack_into(call, whole(call.operand(0)), call.result()); }

void run_unpack(const sdk::Call& call) {
  const sdk::View plain = call.result();
  stream_of(call).fill(plain.base(), 0, plain.storage().bytes);
  formats::visit_format(plain.dtype(), [&]<class Block>() {
    if constexpr (Block::format.reassembles) {
      launch(call, unpack<Block>, thread_each(plain.count() / Block::format.length, threads),
             {.plain = Weights::of(plain),
              .packed = Weights::of(call.operand(0)),
              .rows = whole(plain).shape[0]});
    }
  });
}

std::int64_t bytes_to_keep(const TyStorage& plain) {
  bool reassembles = false;
  formats::visit_format(Dtype{plain.dtype},
                        [&]<class Block>() { reassembles = Block::format.reassembles; });
  return reassembles ? packed_bytes(Dtype{plain.dtype}, plain.matrices * plain.rows, plain.columns)
                     : 0;
}

}  // namespace

std::int64_t packed_bytes(Dtype dtype, std::int64_t rows, std::int64_t columns) {
  std::int64_t bytes = 0;
  formats::visit_format(dtype, [&]<class Block>() { bytes = panel_bytes<Block>(columns); });
  return sdk::ceil_div(rows, panel_rows) * bytes;
}

void pack_into(const sdk::Call& call, sdk::View matrix, sdk::View target) {
  const std::int64_t parts = sdk::ceil_div(matrix.extent(1), warps * step_columns);
  formats::visit_format(matrix.dtype(), [&]<class Block>() {
    launch(call, pack<Block>, {sdk::ceil_div(matrix.extent(0), panel_rows) * parts, threads},
           {Weights::of(matrix), Weights::of(target), matrix.offset(), matrix.stride(0),
            matrix.extent(0), static_cast<unsigned>(parts)});
  });
}

void add_packing(sdk::Kernels& kernels) {
  kernels.add(sdk::Packing{panel_packing, bytes_to_keep, run_pack, run_unpack});
}

}  // namespace tensoryard::cuda
