// attention with a warp to every few rows. Where those are too few to fill the GPU, as in
// generation, the keys are cut into parts too, and a second launch merges them.
#include "device/attention.cuh"
#include "kernels/job.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int warps = 4;
constexpr int usual_rows = 4;
constexpr int usual_width = warp_lanes * chunk_length;
constexpr std::int64_t least_part_keys = 32, most_parts = 256;

template <class Cache, int Count, int Turns, int Together>
__global__ __launch_bounds__(warps* warp_lanes,
                             1) void attend(const __grid_constant__ AttentionJob job) {
  const std::int64_t warp = (std::int64_t{blockIdx.x} * warps) + uniform_warp();
  const std::int64_t bands = sdk::ceil_div(job.rows(), Count);
  const std::int64_t band = warp / job.parts;
  ptx::await_turn();
  job.check_lengths();
  if (band < job.sets() * bands) {
    WarpRows<Cache, Count, Turns, Together> rows(job, job.set(band / bands), band % bands * Count);
    rows.attend(warp % job.parts);
    rows.write(band / bands, warp % job.parts);
  }
}

/// A block takes a warp's width of one row's columns, and its warps share out the parts.
constexpr int merging_warps = 8;

__global__ __launch_bounds__(merging_warps* warp_lanes) void merge(
    const __grid_constant__ AttentionJob job) {
  const std::int64_t spans = sdk::ceil_div(job.value_width, warp_lanes);
  const std::int64_t line = blockIdx.x / spans;
  const std::int64_t column = (blockIdx.x % spans * warp_lanes) + threadIdx.x;
  const std::int64_t pitch = job.value_width + 2;
  const float* const states = job.states + (line * job.parts * pitch);
  ptx::await_turn();
  float peak = no_peak;
  for (std::int64_t part = threadIdx.x; part < job.parts; part += warp_lanes) {
    peak = fmaxf(peak, states[(part * pitch) + job.value_width]);
  }
  TY_UNROLLED for (int distance = 1; distance < warp_lanes; distance *= 2) {
    peak = fmaxf(peak, __shfl_xor_sync(whole_warp, peak, distance));
  }
  std::array<float, 2> own{};  // the sum, and the total weight
  for (std::int64_t part = threadIdx.y; part < job.parts; part += merging_warps) {
    const float* const state = states + (part * pitch);
    const float share = ptx::exp2((state[job.value_width] - peak) * log2_e);
    own = {fmaf(share, state[std::min(column, job.value_width)], own[0]),
           fmaf(share, state[job.value_width + 1], own[1])};
  }
  auto& all =
      ptx::shared<std::array<std::array<std::array<float, 2>, warp_lanes>, merging_warps>>();
  all[threadIdx.y][threadIdx.x] = own;
  __syncthreads();
  if (threadIdx.y == 0 && column < job.value_width) {
    TY_UNROLLED for (int warp = 1; warp < merging_warps; ++warp) {
      own = {own[0] + all[warp][threadIdx.x][0], own[1] + all[warp][threadIdx.x][1]};
    }
    write<Floats>(job.result_line.moved(
                      job.row_in(job.result, job.set(line / job.rows()), line % job.rows())),
                  column, own[1] == 0 ? 0 : own[0] * ptx::reciprocal(own[1]));
  }
}

auto kernel_for(const sdk::Call& call, bool is_wide) {
  const auto caches_hold = [&]<class T>(T) {
    return is_aligned_as<T>(call.operand(1)) && is_aligned_as<T>(call.operand(2));
  };
  if (is_wide) {
    return attend<AnyCache, 1, sdk::Attention::widest / usual_width, 1>;
  }
  if (caches_hold(Bfloat16{})) {
    return attend<AlignedCache<Bfloat16>, usual_rows, 1, 4>;
  }
  return caches_hold(Float16{}) ? attend<AlignedCache<Float16>, usual_rows, 1, 4>
                                : attend<AnyCache, usual_rows, 1, 1>;
}

void attention(Job& work) {
  const sdk::Call& call = work.call;
  AttentionJob job(call);
  const std::int64_t width = std::max(job.width, job.value_width);
  const bool is_wide = width > usual_width;
  const std::int64_t bands = job.sets() * sdk::ceil_div(job.rows(), is_wide ? 1 : usual_rows);
  const std::int64_t parts = std::clamp(
      std::min(16L * device_of(call).properties.processors / bands, job.keys / least_part_keys), 1L,
      most_parts);
  job.states =
      work.take<float>(parts > 1 ? job.sets() * job.rows() * parts * (job.value_width + 2) : 0);
  if (!work.runs) {
    return;
  }
  job.ticket = stream_of(call).ticket();
  job.team_lanes = static_cast<int>(std::bit_ceil<std::uint64_t>(
      sdk::ceil_div(std::min<std::int64_t>(width, usual_width), chunk_length)));
  if (attend_in_tiles(call, job)) {
    return;
  }
  job.parts = parts;
  launch(call, kernel_for(call, is_wide), {sdk::ceil_div(bands * parts, warps), warp_lanes, warps},
         job);
  if (parts > 1) {
    launch(call, merge,
           {job.sets() * job.rows() * sdk::ceil_div(job.value_width, warp_lanes), warp_lanes,
            merging_warps},
           job);
  }
}

}  // namespace

void add_attention(sdk::Kernels& kernels) {
  sdk::add_attention_rows(kernels, Floats::rule(), Job::prepare<attention>, Job::run<attention>);
}

}  // namespace tensoryard::cuda
