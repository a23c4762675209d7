// sum, mean, min, max, argmin and argmax.
//
// A team of threads shares each output, and neighbouring threads read neighbouring memory: along
// the reduced axis if that is dense, and across outputs if not. With few outputs, several blocks
// share each one, and a second launch merges their parts. Every order is fixed.
#include <tensoryard/sdk/elementwise.hpp>
#include <tensoryard/sdk/reduction.hpp>

#include "device/rows.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int threads = 256;

enum class Goal : std::uint8_t { sum, mean, min, max, argmin, argmax };

/// Adds a chunk as `Term`, and chunks as `Total`.
template <class Set, class Term, class Total>
struct Sum {
  using Stored = Set;
  using Value = Term;
  using State = Total;

  TY_DEVICE static State merge(Goal /*goal*/, State a, State b) {
    return sdk::elementwise::Add::apply(a, b);
  }
  TY_DEVICE static State of(Goal /*goal*/, const Chunk<Value>& values, int /*count*/,
                            std::int64_t /*index*/) {
    Value sum = 0;
    for (const Value value : values) {
      sum = sdk::elementwise::Add::apply(sum, value);
    }
    return sum;
  }
  TY_DEVICE static void finish(Goal goal, State sum, std::int64_t count, const Line& result) {
    if constexpr (std::is_floating_point_v<Total>) {
      sum = goal == Goal::mean ? sum / static_cast<Total>(count) : sum;
    }
    write<Dense>(result, 0, sum);
  }
};

template <class Set, class Term>
struct Extreme {
  using Stored = Set;
  using Value = Term;
  struct State {
    Value value;
    std::int64_t place;  // the index plus one; 0 before any value
  };

  /// NaN beats every number, and the lower index wins a tie.
  TY_DEVICE static State merge(Goal goal, State a, State b) {
    const auto beats = [&](Value x, Value y) {
      using sdk::elementwise::is_nan;
      return (goal == Goal::max || goal == Goal::argmax ? x > y : x < y) ||
             (is_nan(x) && !is_nan(y));
    };
    const bool takes_b = beats(b.value, a.value) || (!beats(a.value, b.value) && b.place < a.place);
    return a.place == 0 || (b.place != 0 && takes_b) ? b : a;
  }
  TY_DEVICE static State of(Goal goal, const Chunk<Value>& values, int count, std::int64_t index) {
    State best{values[0], 1};
    TY_UNROLLED for (int at = 1; at < chunk_length; ++at) {
      best = at < count ? merge(goal, best, {values[at], at + 1}) : best;
    }
    return {best.value, index + best.place};
  }
  TY_DEVICE static void finish(Goal goal, State best, std::int64_t /*count*/, const Line& result) {
    if (goal == Goal::argmin || goal == Goal::argmax) {
      write<Among<std::int64_t>>(result, 0, best.place - 1);
    } else {
      write<Set>(result, 0, best.value);
    }
  }
};

constexpr std::int64_t largest_state = 16;

struct Reduction {
  Goal goal;
  sdk::Walk<2> outputs;  // in x and in the result
  sdk::Walk<1> terms;    // from an output's place in x
  Line result, x;
  std::int64_t chunks_per_run, chunks;
  bool is_across;  // whether the threads along x take different outputs
  void* parts;
  int parts_to_merge;  // 0 in the launch that reads x
};

/// Takes the most of `add_chunks`' work where x is one aligned run of the dtypes in `Set`, in the
/// same order, but with less to work out and more bytes on their way. Moves `first` past it.
template <class Fold, class Set>
TY_DEVICE void add_aligned(const Reduction& job, const Line& x, std::int64_t& first,
                           std::int64_t stride, typename Fold::State& state) {
  constexpr int bytes = sizeof state < largest_state ? 128 : 64;  // that registers have room for
  constexpr int together = bytes / sizeof(typename Set::Raw);
  const std::int64_t whole_chunks = job.terms.row_length() / chunk_length;
  TY_KEEP_LOOP for (; first + ((together - 1) * stride) < whole_chunks;
                    first += together * stride) {
    std::array<typename Set::Raw, together> raw;
    TY_UNROLLED for (int turn = 0; turn < together; ++turn) {
      raw[turn] = fetch<Aligned<Set>>(x, {(first + (turn * stride)) * chunk_length, chunk_length});
    }
    TY_UNROLLED for (int turn = 0; turn < together; ++turn) {
      state = Fold::merge(job.goal, state,
                          Fold::of(job.goal, widen<float, Set>(raw[turn], x.dtype), chunk_length,
                                   (first + (turn * stride)) * chunk_length));
    }
  }
}

/// Merges into `state` every `stride`th of an output's chunks from `first` on. Floats come several
/// at a time, or too few bytes would be on their way.
template <class Fold>
TY_DEVICE void add_chunks(const Reduction& job, const Line& x, std::int64_t first,
                          std::int64_t stride, typename Fold::State& state) {
  using Set = typename Fold::Stored;
  constexpr int together = std::is_same_v<Set, Floats> ? 3 : 1;
  if constexpr (std::is_same_v<Set, Floats>) {
    if (job.chunks == job.chunks_per_run && x.step == 1 &&
        reinterpret_cast<std::uintptr_t>(x.first) % 16 == 0) {
      if (x.size == 2) {
        add_aligned<Fold, Among<Bfloat16, Float16>>(job, x, first, stride, state);
      } else {
        add_aligned<Fold, Among<float>>(job, x, first, stride, state);
      }
    }
  }
  TY_KEEP_LOOP for (; first < job.chunks; first += together * stride) {
    std::array<typename Set::Raw, together> raw;
    std::array<Piece, together> pieces;  // counted through all the runs
    TY_UNROLLED for (int turn = 0; turn < together; ++turn) {
      const std::int64_t chunk = first + (turn * stride);
      const std::int64_t run =
          chunk < job.chunks_per_run || chunk >= job.chunks ? 0 : chunk / job.chunks_per_run;
      const std::int64_t before = run * job.terms.row_length();
      const Piece piece =
          Piece::at((chunk - (run * job.chunks_per_run)) * chunk_length, job.terms.row_length());
      raw[turn] = fetch<Set>(x.moved(run == 0 ? 0 : job.terms[before][0]), piece);
      pieces[turn] = {before + piece.column, piece.count};
    }
    TY_UNROLLED for (int turn = 0; turn < together; ++turn) {
      if (const auto [index, count] = pieces[turn]; count > 0) {
        state = Fold::merge(
            job.goal, state,
            Fold::of(job.goal, widen<typename Fold::Value, Set>(raw[turn], x.dtype), count, index));
      }
    }
  }
}

template <class Fold>
__global__ __launch_bounds__(threads, 3) void reduce(const __grid_constant__ Reduction job) {
  using State = typename Fold::State;
  static_assert(sizeof(State) <= largest_state);
  const unsigned member = job.is_across ? threadIdx.y : threadIdx.x;
  const unsigned members = job.is_across ? blockDim.y : blockDim.x;
  const std::int64_t output = (std::int64_t{blockIdx.x} * (threads / members)) +
                              (job.is_across ? threadIdx.x : threadIdx.y);
  const bool has_output = output < job.outputs.count();
  const auto offsets = job.outputs[has_output ? output : 0];
  auto* const parts = static_cast<State*>(job.parts);

  State state{};
  ptx::await_turn();
  if (has_output && job.parts_to_merge > 0) {
    for (int part = static_cast<int>(member); part < job.parts_to_merge;
         part += static_cast<int>(members)) {
      state = Fold::merge(job.goal, state, parts[(output * job.parts_to_merge) + part]);
    }
  } else if (has_output) {
    add_chunks<Fold>(job, job.x.moved(offsets[0]), (blockIdx.y * members) + member,
                     std::int64_t{gridDim.y} * members, state);
  }

  auto& states = ptx::shared<std::array<State, threads>>();
  const unsigned self = (threadIdx.y * blockDim.x) + threadIdx.x;
  for (unsigned half = members / 2; half > 0; half /= 2) {
    if (member >= half && member < 2 * half) {
      states[self] = state;
    }
    __syncthreads();
    if (member < half) {
      state =
          Fold::merge(job.goal, state, states[self + (half * (job.is_across ? blockDim.x : 1))]);
    }
  }
  if (has_output && member == 0) {
    if (gridDim.y > 1) {
      parts[(output * gridDim.y) + blockIdx.y] = state;
    } else {
      Fold::finish(job.goal, state, job.terms.count(), job.result.moved(offsets[1]));
    }
  }
}

Reduction reduction_of(const sdk::Call& call, Goal goal) {
  const auto [outputs, terms] = sdk::Reduction::of(call);
  const std::int64_t per_run = sdk::ceil_div(terms.row_length(), chunk_length);
  return {.goal = goal,
          .outputs = outputs,
          .terms = terms,
          .result = Line::of(call.result(), 0),
          .x = Line::of(call.operand(0), terms.steps()[0]),
          .chunks_per_run = per_run,
          .chunks = terms.count() == 0 ? 0 : terms.count() / terms.row_length() * per_run,
          .is_across = outputs.steps()[0] == 1 && outputs.row_length() >= warp_lanes / 2};
}

/// For `items` to each output, of which a thread takes at least four.
Grid grid_of(const Reduction& job, std::int64_t items, std::int64_t wanted_blocks) {
  const std::int64_t shares = sdk::ceil_div(std::max(items, 1L), 4);
  const std::int64_t most_members = job.is_across ? threads / warp_lanes : threads;
  const auto members =
      static_cast<int>(std::bit_ceil<std::uint64_t>(std::min(shares, most_members)));
  const int teams = threads / members;
  const std::int64_t blocks = sdk::ceil_div(job.outputs.count(), teams);
  const auto layers = static_cast<int>(
      std::min(sdk::ceil_div(wanted_blocks, blocks), sdk::ceil_div(shares, members)));
  return job.is_across ? Grid{blocks, teams, members, layers}
                       : Grid{blocks, members, teams, layers};
}

Grid first_grid(const sdk::Call& call, const Reduction& job) {
  // Two rounds of the three blocks that a processor holds.
  return grid_of(job, job.chunks, 6L * device_of(call).properties.processors);
}

std::optional<std::int64_t> scratch_for_parts(const sdk::Call& call) {
  const Reduction job = reduction_of(call, Goal::sum);
  const int layers = first_grid(call, job).layers;
  return layers > 1 ? job.outputs.count() * layers * largest_state : 0;
}

auto kernel_for(Goal goal, Dtype x, Dtype result) {
  if (goal != Goal::sum && goal != Goal::mean) {
    return is_float(x) ? reduce<Extreme<Floats, float>> : reduce<Extreme<Integers, std::int64_t>>;
  }
  if (is_float(x)) {
    return reduce<Sum<Floats, float, double>>;
  }
  return is_float(result) ? reduce<Sum<Integers, double, double>>
                          : reduce<Sum<Integers, std::int64_t, std::int64_t>>;
}

template <Goal Wanted>
void run(const sdk::Call& call) {
  Reduction job = reduction_of(call, Wanted);
  job.parts = call.scratch();
  const auto kernel = kernel_for(Wanted, job.x.dtype, job.result.dtype);
  const Grid grid = first_grid(call, job);
  launch(call, kernel, grid, job);
  if (grid.layers > 1) {
    job.parts_to_merge = grid.layers;
    launch(call, kernel, grid_of(job, grid.layers, 1), job);
  }
}

}  // namespace

void add_reductions(sdk::Kernels& kernels) {
  const sdk::Rule numbers = Floats::rule() | Integers::rule();
  for (const auto& [op, function] :
       {std::pair("sum", &run<Goal::sum>), std::pair("mean", &run<Goal::mean>),
        std::pair("min", &run<Goal::min>), std::pair("max", &run<Goal::max>),
        std::pair("argmin", &run<Goal::argmin>), std::pair("argmax", &run<Goal::argmax>)}) {
    kernels.add({.op = op,
                 .operands = {numbers},
                 .result = numbers,
                 .options = "axis keepdims",
                 .prepare = scratch_for_parts,
                 .run = function});
  }
}

}  // namespace tensoryard::cuda
