// attention: the choice of a kernel, and the one that needs no tensor cores, with a warp to every
// few rows. Where rows are too few to fill the GPU, as in generation, the keys are cut into parts
// too, and a second launch merges them.
#include "device/attention.cuh"
#include "kernels/job.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int warps = 4;
constexpr int usual_rows = 4;
constexpr int usual_width = warp_lanes * chunk_length;
constexpr std::int64_t least_part_keys = 32, most_parts = 256;
constexpr std::int64_t least_tile_rows = 32, longest = 1 << 30;  // for tensor cores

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
    rows.write(warp % job.parts);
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

/// Whether a view holds T, in whole and aligned chunks.
template <class T>
bool is_aligned_as(sdk::View view) {
  return Knowing<T>::holds(std::array{view}, 1);
}

template <class T>
bool caches_hold(const sdk::Call& call) {
  return is_aligned_as<T>(call.operand(1)) && is_aligned_as<T>(call.operand(2));
}

auto kernel_for(const sdk::Call& call, bool is_wide) {
  if (is_wide) {
    return attend<AnyCache, 1, sdk::Attention::widest / usual_width, 1>;
  }
  if (caches_hold<Bfloat16>(call)) {
    return attend<AlignedCache<Bfloat16>, usual_rows, 1, 4>;
  }
  return caches_hold<Float16>(call) ? attend<AlignedCache<Float16>, usual_rows, 1, 4>
                                    : attend<AnyCache, usual_rows, 1, 1>;
}

/// A large scale would show what f16 loses of a tiny q.
bool suits_tensor_cores(const sdk::Call& call, const AttentionJob& job) {
  const bool can_round_to_f16 = job.q_line.dtype == f16 || job.scale <= 1;
  return device_of(call).properties.has_bf16() && std::max(job.rows(), job.keys) <= longest &&
         job.scale > 0 && job.width > 0 && job.padded_width() <= 256 &&
         (caches_hold<Bfloat16>(call) || (caches_hold<Float16>(call) && can_round_to_f16));
}

void attention(Job& work) {
  const sdk::Call& call = work.call;
  AttentionJob job(call);
  const int processors = device_of(call).properties.processors;
  const std::int64_t width = std::max(job.width, job.value_width);
  const bool is_wide = width > usual_width;
  const std::int64_t bands = job.sets() * sdk::ceil_div(job.rows(), is_wide ? 1 : usual_rows);
  const std::int64_t plain_parts =
      std::clamp(std::min(16L * processors / bands, job.keys / least_part_keys), 1L, most_parts);
  const std::int64_t step_parts = std::clamp(parts_in_steps(job, processors), 1L, plain_parts);
  job.states = work.take<float>(
      plain_parts > 1 ? job.sets() * job.rows() * plain_parts * (job.value_width + 2) : 0);
  if (!work.runs) {
    return;
  }
  job.ticket = stream_of(call).ticket();
  job.team_lanes = static_cast<int>(std::bit_ceil<std::uint64_t>(
      sdk::ceil_div(std::min<std::int64_t>(width, usual_width), chunk_length)));
  const bool suits = suits_tensor_cores(call, job);
  const sdk::View result = call.result();
  if (suits && job.rows() >= least_tile_rows &&
      (is_aligned_as<float>(result) || is_aligned_as<Bfloat16>(result) ||
       is_aligned_as<Float16>(result))) {
    job.copies_q =
        job.width == job.padded_width() && job.q_line.dtype == job.k_line.dtype &&
        (is_aligned_as<Bfloat16>(call.operand(0)) || is_aligned_as<Float16>(call.operand(0)));
    if (!attend_in_boxes(call, job)) {
      attend_in_tiles(call, job);
    }
  } else if (suits && job.padded_width() <= 128 && job.keys >= least_part_keys) {
    job.parts = step_parts;
    attend_in_steps(call, job);
  } else {
    job.parts = plain_parts;
    launch(call, kernel_for(call, is_wide),
           {sdk::ceil_div(bands * job.parts, warps), warp_lanes, warps}, job);
  }
  if (job.parts > 1) {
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
