// The norms, norm_modulate and softmax. Each reads its row once and writes it once.
#include "device/held_row.cuh"
#include "device/modulate.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

using sdk::elementwise::Add;

using sdk::elementwise::Mul;

struct Norm {
  Rows<6> rows;  // the result, x, weight, bias, scale and shift
  float eps;
  bool centres;
};

template <class Op, class Set>
TY_DEVICE void apply_if_given(const Line& operand, Piece piece, Chunk<float>& values) {
  if (operand) {
    const Chunk<float> given = load<float, Set>(operand, piece);
    TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
      values[at] = Op::apply(values[at], given[at]);
    }
  }
}

/// Of a row multiplied by `zoom`, a power of two.
struct Moments {
  float zoom, mean, variance;

  [[nodiscard]] TY_DEVICE float centred(float x) const { return fmaf(x, zoom, -mean); }

  /// Other than 1 where the squares overflowed or vanished in f32.
  [[nodiscard]] TY_DEVICE float zoom_needed() const {
    if (variance < 0x1p-100F && fabsf(mean) < 1) {
      return 0x1p100F;
    }
    return variance < INFINITY ? 1 : 0x1p-80F;
  }
};

template <class Set>
TY_DEVICE Moments moments_of(const HeldRow<Set>& row, const Norm& job, float zoom) {
  const auto length = static_cast<float>(job.rows.length);
  Moments moments{zoom};
  if (job.centres) {
    moments.mean = row.template fold<Add>(0, [&](float x) { return x * zoom; }) / length;
  }
  const float squares =
      row.template fold<Add>(0, [&](float x) { return moments.centred(x) * moments.centred(x); });
  moments.variance = (squares / length) + (job.eps * zoom * zoom);
  return moments;
}

/// The result and x.
constexpr std::size_t mains = 2;

/// With 16-bit rows and little else to hold, two of the largest blocks fit in a processor's
/// registers.
template <class Known, bool IsCrowded>
constexpr int least_blocks = Known::is_narrow && !IsCrowded ? 2 : 1;

template <bool Modulates, class Known>
__global__ __launch_bounds__(most_row_threads, (least_blocks<Known, Modulates>)) void normalize(
    const __grid_constant__ Norm job) {
  using Set = typename Known::Set;
  const bool has_row = held_index() < job.rows.count;
  const std::array<Line, 6> lines = Known::tell(job.rows[has_row ? held_index() : 0], mains);
  const HeldRow<Set> row(lines[1], has_row ? job.rows.length : 0);

  Moments moments = moments_of(row, job, 1);
  if (const float zoom = moments.zoom_needed(); __any_sync(whole_warp, zoom != 1 ? 1 : 0) != 0) {
    moments = moments_of(row, job, zoom);
  }
  const float factor = 1 / sqrtf(moments.variance);

  row.each([&](Chunk<float> values, Piece piece) {
    const auto& [result, x, weight, bias, scale, shift] = lines;
    TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
      values[at] = moments.centred(values[at]) * factor;
    }
    apply_if_given<Mul, Set>(weight, piece, values);
    apply_if_given<Add, Set>(bias, piece, values);
    if constexpr (Modulates) {
      const Typed blended =
          modulated(Typed::rounded(values, x.dtype), fetch_typed<Set>(scale, piece),
                    fetch_typed<Set>(shift, piece));
      put<Set>(result, piece, blended.as(result.dtype).raw);
    } else {
      store<Set>(result, piece, values);
    }
  });
}

/// It skips NaN, which then spoils the row through its sum.
struct Larger {
  TY_DEVICE static float apply(float a, float b) { return fmaxf(a, b); }
};

template <class Known>
__global__ __launch_bounds__(
    most_row_threads,
    (least_blocks<Known,
                  std::is_same_v<Known, Knowing<Float16>>>)) void share_out(const __grid_constant__
                                                                                Rows<2>
                                                                                    rows) {
  using Set = typename Known::Set;
  const bool has_row = held_index() < rows.count;
  const std::array<Line, 2> lines = Known::tell(rows[has_row ? held_index() : 0], mains);
  const HeldRow<Set> row(lines[1], has_row ? rows.length : 0);

  const float peak = row.template fold<Larger>(-INFINITY, std::identity{});
  const auto powers =
      row.with([shift = peak == -INFINITY ? 0 : peak](float x) { return expf(x - shift); });
  const float total = powers.template fold<Add>(0, std::identity{});
  const float factor = total == 0 ? 0 : 1 / total;

  powers.each([&](Chunk<float> values, Piece piece) {
    TY_UNROLLED for (float& value : values) { value *= factor; }
    store<Set>(lines[0], piece, values);
  });
}

template <bool Modulates>
void launch_norm(const sdk::Call& call, const Rows<6>::Views& views, bool centres) {
  const auto rows = Rows<6>::along_last(views);
  const auto kernel = best_known<UsualMixes>(
      views, mains, [&]<class Known>() { return normalize<Modulates, Known>; });
  launch(call, kernel, held_grid(rows.count, rows.length),
         {rows, static_cast<float>(call.option(0).real), centres});
}

template <bool Centres>
void norm(const sdk::Call& call) {
  launch_norm<false>(call, {call.result(), call.operand(0), call.operand(1), call.operand(2)},
                     Centres);
}

void norm_modulate(const sdk::Call& call) {
  launch_norm<true>(call,
                    {call.result(), call.operand(0), call.operand(3), call.operand(4),
                     call.operand(1), call.operand(2)},
                    call.option(1).integer != 0);
}

void softmax(const sdk::Call& call) {
  const auto axis = static_cast<int>(call.option(0).integer);
  const TyTensor result = call.result().with_last(axis);
  const TyTensor x = call.operand(0).with_last(axis);
  const Rows<2>::Views views{result, x};
  const auto rows = Rows<2>::along_last(views);
  launch(call, best_known<SameMixes>(views, mains, [&]<class Known>() { return share_out<Known>; }),
         held_grid(rows.count, rows.length), rows);
}

}  // namespace

void add_norms(sdk::Kernels& kernels) {
  const auto add = [&](const char* op, std::size_t operands, const char* options, sdk::Run run) {
    kernels.add({.op = op,
                 .operands = std::vector(operands, Floats::rule()),
                 .result = Floats::rule(),
                 .options = options,
                 .flags = TY_IN_PLACE,
                 .run = run});
  };
  add("rms_norm", 2, "eps", norm<false>);
  add("layer_norm", 3, "eps", norm<true>);
  add("norm_modulate", 5, "eps norm", norm_modulate);
  add("softmax", 1, "axis", softmax);
}

}  // namespace tensoryard::cuda
