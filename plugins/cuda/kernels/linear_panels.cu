// Quantized `linear` for few rows of x, on tensor cores, over packed weights.
//
// The time goes into reading the weights, so each is read once, straight into the registers that
// `mma` wants it in. Weights take the instruction's 16-row side and x its 8-column side, so 1 to 8
// rows of x cost the same. It multiplies exact levels; scales and offsets are applied to each
// group's sums in f32.
//
// A block takes one panel. Its warps take turns along K, and add their sums in a fixed order.
#include <bit>

#include "device/hopper.cuh"
#include "device/linear.cuh"
#include "device/panel_reader.cuh"

namespace tensoryard::cuda {
namespace {

constexpr int tile_rows = 8;    // of x
constexpr int most_warps = 16;  // as many as a processor has registers for

/// A lane's sums for one tile of x: its four rows of w, each by two rows of x.
using Sums = std::array<std::array<float, 4>, 2>;
using Words = Vector<std::uint32_t, 4>;

/// A warp's shared memory: a step of a tile of x, and in the end its sums. Rows of 36 words put
/// the accesses to both on different banks.
using Tray = std::array<std::array<Words, 9>, tile_rows>;

/// The `b` operands of two slices.
using Operands = std::array<std::array<std::uint32_t, 2>, 2>;

/// A warp's steps of x, on their way through shared memory to the tensor cores. Rows past the last
/// repeat it, and their sums are dropped. Columns past the last repeat too, and meet zeros in w.
template <std::size_t Tiles>
class Inputs {
 public:
  TY_DEVICE Inputs(const Linear& job, const Batch& batch, unsigned warp)
      : first_(reinterpret_cast<const Words*>(job.x.moved(batch.first_row * job.x_pitch).first)),
        pitch_(static_cast<unsigned>(job.x_pitch / chunk_length)),
        last_row_(batch.rows - 1),
        last_chunk_(static_cast<unsigned>(job.depth / chunk_length) - 1),
        older_(reinterpret_cast<Tray*>(ptx::requested_shared()) + (2 * Tiles * warp)),
        newer_(older_ + Tiles) {
    ptx::keep(first_);
  }

  /// Starts on a step, and waits for the one before. Eight neighbouring lanes read a row.
  TY_DEVICE void request(unsigned step) {
    const unsigned chunk = std::min((step * 8) + (threadIdx.x % 8), last_chunk_);
    TY_UNROLLED for (unsigned first = 0; first < Tiles * tile_rows; first += 4) {
      const unsigned row = threadIdx.x / 8;
      ptx::start_copy(&older_[first / tile_rows][(first % tile_rows) + row][threadIdx.x % 8],
                      first_ + ((std::min(first + row, last_row_) * pitch_) + chunk));
    }
    ptx::await_copies<1>();
    __syncwarp();
    std::swap(older_, newer_);
  }

  /// For the first or second 32 columns of the step that has come.
  [[nodiscard]] TY_DEVICE std::array<Operands, Tiles> operands(unsigned half) const {
    std::array<Operands, Tiles> all;
    TY_UNROLLED for (std::size_t tile = 0; tile < Tiles; ++tile) {
      const Words& row = older_[tile][threadIdx.x % 8][(4 * half) + (threadIdx.x / 8)];
      all[tile] = sdk::bits_as<Operands>(ptx::load_matrices(&row));
    }
    return all;
  }

 private:
  const Words* first_;
  unsigned pitch_, last_row_, last_chunk_;
  Tray *older_, *newer_;
};

template <class Block, std::size_t Tiles>
TY_DEVICE void add_group(const Step<Block>& step, int group, const std::array<Operands, Tiles>& x,
                         std::array<Sums, Tiles>& sums) {
  constexpr bool has_shifts = Panels<Block>::has_offset_units;
  std::array<Sums, Tiles> dots{};
  std::array<std::array<float, 4>, Tiles> x_sums{};
  const std::array scales = from_mates(step.scale(group));
  std::array<float, lane_rows> shifts{};
  if constexpr (has_shifts) {
    shifts = from_mates(step.shift(group));
  }
  const auto biases = step.biases(group);
  TY_UNROLLED for (int at = 0; at < Panels<Block>::group_slices; ++at) {
    const int slice = (group * Panels<Block>::group_slices) + at;
    const Fragments levels = step.levels(slice, biases);
    TY_UNROLLED for (std::size_t tile = 0; tile < Tiles; ++tile) {
      ptx::mma(dots[tile][0], levels[0], x[tile][slice % 2]);
      ptx::mma(dots[tile][1], levels[1], x[tile][slice % 2]);
      if constexpr (has_shifts) {
        const std::uint32_t ones = in_register(pair_of(1 / level_factor));
        ptx::mma(x_sums[tile], {ones, ones, ones, ones}, x[tile][slice % 2]);
      }
    }
  }
  const auto add = [&](const std::array<float, lane_rows>& factors, auto term) {
    TY_UNROLLED for (std::size_t at = 0; at < 8 * Tiles; ++at) {
      float& sum = sums[at / 8][at / 4 % 2][at % 4];
      sum = fmaf(factors[at % 8 / 2], term(at / 8, at % 8), sum);
    }
  };
  add(scales, [&](int tile, int at) { return dots[tile][at / 4][at % 4]; });
  if constexpr (has_shifts) {
    add(shifts, [&](int tile, int at) { return x_sums[tile][at % 2]; });
  }
}

/// Adds the warps' sums through their trays, and writes them out.
template <std::size_t Tiles>
TY_DEVICE void finish(const Linear& job, const Batch& batch, std::int64_t first_output,
                      const std::array<Sums, Tiles>& sums) {
  using WarpSums = std::array<std::array<float, panel_rows + 4>, 2 * Tiles * tile_rows>;
  static_assert(sizeof(WarpSums) == 2 * Tiles * sizeof(Tray));
  auto* const by_warp = reinterpret_cast<WarpSums*>(ptx::requested_shared());
  const unsigned lane = threadIdx.x;
  ptx::await_copies<0>();
  __syncwarp();
  TY_UNROLLED for (std::size_t at = 0; at < 8 * Tiles; ++at) {
    by_warp[threadIdx.y][(at / 8 * tile_rows) + (lane % 4 * 2) + (at % 2)]
           [(lane / 4) + (at % 8 / 2 * 8)] = sums[at / 8][at / 4 % 2][at % 4];
  }
  __syncthreads();
  TY_KEEP_LOOP for (int row = threadIdx.y; row < batch.rows; row += blockDim.y) {
    float total = 0;
    TY_UNROLLED for (unsigned warp = 0; warp < most_warps; ++warp) {
      total += warp < blockDim.y ? by_warp[warp][row][lane] : 0;
    }
    job.finish(batch, row, first_output + lane, total * level_factor);
  }
}

struct Product {
  Linear linear;
  PanelRange panels;
};

/// Two tiles need more registers, and so leave room for fewer warps. Only sm_90a's code fits, for
/// all but the widest steps.
template <class Block>
constexpr int most_warps_with(std::size_t tiles, bool is_sm_90a) {
  constexpr bool is_widest = Panels<Block>::bits == 8 && Panels<Block>::group == 16;
  return tiles == 1 || (is_sm_90a && !is_widest) ? most_warps : most_warps * 3 / 4;
}

template <class Block, std::size_t Tiles>
__global__ __launch_bounds__(warp_lanes* most_warps_with<Block>(Tiles, ptx::has_warp_groups()),
                             1) void multiply(const __grid_constant__ Product product) {
  if (!ptx::has_bf16()) {
    return;  // never launched there, and so compiled to nothing
  }
  const Linear& job = product.linear;
  const Batch batch = job.batch();
  if (batch.rows == 0) {
    return;
  }
  const unsigned warp = uniform_warp();
  const PanelReader<Block> reader(job.weights.panel(product.panels.at(batch, job.part())), warp,
                                  product.panels.steps - 1, blockDim.y);
  Inputs<Tiles> x(job, batch, warp);
  ptx::await_turn();

  x.request(warp);
  std::array<Sums, Tiles> sums{};
  reader.each([&](const Step<Block>& step, unsigned next) {
    x.request(next);
    constexpr int half_groups = Panels<Block>::step_groups / 2;
    TY_UNROLLED for (int half = 0; half < 2; ++half) {
      const std::array<Operands, Tiles> operands = x.operands(half);
      TY_UNROLLED for (int group = 0; group < half_groups; ++group) {
        add_group(step, (half * half_groups) + group, operands, sums);
      }
    }
  });
  finish(job, batch, (job.part() * panel_rows) - product.panels.rows_before, sums);
}

}  // namespace

void multiply_panels(const sdk::Call& call, const Factors& factors) {
  const Properties& gpu = device_of(call).properties;
  const int tiles = factors.wanted_rows() <= tile_rows ? 1 : 2;
  const Linear job = Linear::of(factors, tiles * tile_rows);
  const PanelRange panels = PanelRange::of(job);
  const std::int64_t blocks = job.blocks(panels.count);
  const std::int64_t turns = sdk::ceil_div(blocks, gpu.processors);
  formats::visit_format(factors.w.dtype(), [&]<class Block>() {
    const std::int64_t room = most_warps_with<Block>(tiles, gpu.has_warp_groups);
    const auto warps = static_cast<int>(
        std::bit_floor<unsigned>(std::min<std::int64_t>(std::max(room / turns, 4L), panels.steps)));
    launch(call, tiles == 1 ? multiply<Block, 1> : multiply<Block, 2>,
           {.blocks = blocks,
            .threads_x = warp_lanes,
            .threads_y = warps,
            .shared_bytes = 2 * sizeof(Tray) * tiles * warps,
            .most_resident = turns * warps <= room ? static_cast<int>(turns) : 0},
           {job, panels});
  });
}

}  // namespace tensoryard::cuda
