// dequantize, and embedding from a block format, straight to the result's dtype.
//
// Each thread decodes 32 values into shared memory. Its warp then writes those runs out together,
// a chunk to a lane, so that neighbouring lanes write neighbouring 16 bytes. In a view that cuts
// through blocks, a thread keeps only one of its values.
//
// Packed rows share their sectors with others. So a lookup goes through all its rows for one strip
// of columns before the next, and what it has read of the table stays in L2 until its other use.
#include "device/faults.cuh"
#include "device/weights.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int threads = 128;
constexpr int run = 32;  // every block is a multiple of it
constexpr unsigned run_chunks = run / chunk_length;
constexpr std::int64_t least_strip = 8;  // in spans
constexpr std::int64_t most_strips = 64;
using Results = Floats::With<double>;

struct Decoding {
  Rows<3> rows;  // the result, the source, and ids if any
  Lookup lookup;
  Weights weights;
  int span;                      // values to a thread: a run, or one
  std::int64_t spans_per_strip;  // a strip to each layer of blocks
};

struct Staged {
  // An odd number of 16-byte vectors keeps neighbouring threads on different banks.
  std::array<Vector<float, 4>, 9> quads;
};

struct Stage {
  std::array<Staged, threads> runs;
  std::array<std::int64_t, threads> targets;  // in the result; negative for nothing to write
};

/// The same for every format.
TY_DEVICE void write_out(const Stage& stage, const Line& result) {
  const unsigned lane = threadIdx.x % warp_lanes;
  TY_KEEP_LOOP for (unsigned turn = 0; turn < run_chunks; ++turn) {
    const unsigned chunk = (turn * warp_lanes) + lane;
    const unsigned owner = threadIdx.x - lane + (chunk / run_chunks);
    const unsigned part = chunk % run_chunks;
    if (const std::int64_t target = stage.targets[owner]; target >= 0) {
      const Vector<float, 4> low = stage.runs[owner].quads[2 * part];
      const Vector<float, 4> high = stage.runs[owner].quads[(2 * part) + 1];
      store<Results>(
          result.moved(target), {part * chunk_length, chunk_length},
          Chunk<float>{low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]});
    }
  }
}

template <class Block>
__global__ __launch_bounds__(threads) void decode(const __grid_constant__ Decoding job) {
  constexpr int group = Panels<Block>::group;
  auto& stage = ptx::shared<Stage>();
  auto& quads = stage.runs[threadIdx.x].quads;
  const auto& [result, source, ids] = job.rows.lines;
  const std::int64_t row = thread_item() / job.spans_per_strip;
  const std::int64_t column =
      (thread_item() + ((blockIdx.y - row) * job.spans_per_strip)) * job.span;

  stage.targets[threadIdx.x] = -1;
  ptx::await_turn();
  if (row < job.rows.count && column < job.rows.length) {
    const auto offsets = job.rows.offsets(row);
    const std::int64_t id = ids ? read<std::int64_t, Integers>(ids.moved(offsets[2]), 0) : 0;
    const bool is_bad = ids && !job.lookup.has(id);
    const std::uint64_t element =
        is_bad ? 0 : offsets[1] + (id * job.lookup.row_stride) + (column * source.step);
    if (is_bad) {
      quads = {};
      if (column == 0) {
        job.lookup.refuse(job.rows);
      }
    } else {
      const auto groups = job.weights.run<Block, run>(element / run * run);
      TY_UNROLLED for (int quad = 0; quad < run / 4; ++quad) {
        quads[quad] = Decoder<Block>(groups[4 * quad / group]).quad(quad % (group / 4));
      }
    }
    const std::int64_t target = offsets[0] + (column * result.step);
    if (job.span == 1) {
      write<Results>(result.moved(target), 0, quads[element % run / 4][element % 4]);
    } else {
      stage.targets[threadIdx.x] = target;
    }
  }
  __syncwarp();
  write_out(stage, result);
}

void launch_decode(const sdk::Call& call, sdk::View source, const Rows<3>& rows,
                   const Lookup& lookup) {
  const int span = is_in_runs(source, run) ? run : 1;
  const std::int64_t spans = rows.length / span;
  const std::int64_t strips = source.is_packed() && rows.lines[2].first != nullptr
                                  ? std::clamp(spans / least_strip, 1L, most_strips)
                                  : 1;
  const std::int64_t spans_per_strip = sdk::ceil_div(spans, strips);
  Grid grid = thread_each(rows.count * spans_per_strip, threads);
  grid.layers = static_cast<int>(strips);
  formats::visit_format(source.dtype(), [&]<class Block>() {
    launch(call, decode<Block>, grid, {rows, lookup, Weights::of(source), span, spans_per_strip});
  });
}

void dequantize(const sdk::Call& call) { decode_into(call, call.operand(0), call.result()); }

void embedding(const sdk::Call& call) {
  launch_decode(call, call.operand(0), Lookup::rows_of(call), Lookup::of(call));
}

}  // namespace

void decode_into(const sdk::Call& call, sdk::View source, sdk::View target) {
  launch_decode(call, source, Rows<3>::along_last({target, source}), {});
}

void add_decoding(sdk::Kernels& kernels) {
  for (const char* packing : {panel_packing, no_packing}) {
    const sdk::Rule source = sdk::any_quantized.with(TY_STRIDED, packing);
    kernels.add(
        {.op = "dequantize", .operands = {source}, .result = Results::rule(), .run = dequantize});
    kernels.add({.op = "embedding",
                 .operands = {source, sdk::any_integer},
                 .result = Results::rule(),
                 .run = embedding,
                 .variant = "decode"});
  }
}

}  // namespace tensoryard::cuda
