// The norms and norm_modulate. A row is read from memory once: its later passes find it in the
// cache, and the last one fetches the next row while it writes this one.
#include <cmath>

#include "tuned/simd/modulate.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

enum Slot : std::uint8_t { x, weight, bias, scale, shift, out, slots };

struct Norm {
  std::array<View, slots> views;
  bool is_centred;
};

/// One thread's work on whole rows.
template <class Codec>
class Rows {
 public:
  using Offsets = sdk::Walk<slots>::Offsets;

  Rows(const Norm& norm, double eps, bool may_stream)
      : width_(norm.views[x].extent(-1)),
        eps_(eps),
        is_centred_(norm.is_centred),
        modulates_(norm.views[scale]),
        may_stream_(may_stream) {
    for (int slot = 0; slot < slots; ++slot) {
      const View view = norm.views[slot];
      stages_[slot].open(view, view && width_ > 1 ? view.stride(-1) : 1,
                         view ? as_vector_float(view.dtype()) : f32, convert);
    }
  }

  /// Takes `count` rows that lie `apart`. Short ones go several at a time through each pass, so
  /// that one row's sum and root do not hold up the next.
  void normalize(Offsets at, const Offsets& apart, int64_t count, int64_t ahead) {
    const int64_t most = std::clamp<int64_t>(Stage::capacity / width_, 1, most_together);
    for (int64_t together = 0; count > 0; count -= together) {
      together = std::min(most, count);
      std::array<float, most_together> means{};
      std::array<double, most_together> variances;
      for (int64_t row = 0; is_centred_ && row < together; ++row) {
        means[row] = static_cast<float>(mean_of<false>(at[x] + (row * apart[x]), 0));
      }
      for (int64_t row = 0; row < together; ++row) {
        const int64_t origin = at[x] + (row * apart[x]);
        variances[row] = mean_of<true>(origin, means[row]) + eps_;
        if (!std::isfinite(variances[row]) || variances[row] < 1e-30) [[unlikely]] {
          // The squares left f32's range.
          means[row] = is_centred_ ? static_cast<float>(mean_in_f64(origin, 0, 1)) : 0;
          variances[row] = mean_in_f64(origin, means[row], 2) + eps_;
        }
      }
      std::array<float, most_together> factors;
      for (int64_t row = 0; row < together; ++row) {
        factors[row] = static_cast<float>(1 / std::sqrt(variances[row]));
      }
      for (int64_t row = 0; row < together; ++row) {
        (modulates_ ? write<true>(at, {means[row], factors[row], ahead * together})
                    : write<false>(at, {means[row], factors[row], ahead * together}));
        std::ranges::transform(at, apart, at.begin(), std::plus());
      }
    }
  }

 private:
  static constexpr int64_t most_together = 16;

  struct Row {
    float mean, factor;
    int64_t ahead;  // bytes to the part of x that is read next
  };

  template <bool Modulates>
  HWY_FLATTEN void write(const Offsets& at, Row row) {
    for (int64_t first = 0; first < width_; first += Stage::capacity) {
      const int64_t count = std::min(Stage::capacity, width_ - first);
      std::array<Strip, out> in;
      unrolled<Modulates ? out : scale>(
          [&](auto slot) TY_LAMBDA { in[slot] = stages_[slot].read(at[slot], first, count); });
      finish<Modulates>(in, stages_[out].place(at[out], first, may_stream_), count, row);
      stages_[out].put(at[out], first, count);
    }
  }

  /// The mean of x - centre, or of its square. Short f32 sums are added up in f64.
  template <bool Squared>
  double mean_of(int64_t origin, float centre) {
    double total = 0;
    for (int64_t first = 0; first < width_; first += Stage::capacity) {
      const int64_t length = std::min(Stage::capacity, width_ - first);
      const Strip strip = stages_[x].read(origin, first, length);
      Pair sum = both(splat(0));
      Pair other = sum;  // they take turns, which halves the chain of additions
      for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
        const Pair value =
            padded<Codec>(Codec::read(strip, index, count) - both(splat(centre)), count, 0);
        const Pair next = Squared ? mul_add(value, value, sum) : sum + value;
        sum = other;
        other = next;
      });
      total += sum_of(sum + other);
    }
    return total / static_cast<double>(width_);
  }

  double mean_in_f64(int64_t origin, double centre, int power) {
    double total = 0;
    for (int64_t column = 0; column < width_; ++column) {
      const Strip strip = stages_[x].read(origin, column, 1);
      double value = 0;
      convert_any({strip.data, strip.dtype}, {reinterpret_cast<std::byte*>(&value), f64}, 1);
      total += std::pow(value - centre, power);
    }
    return total / static_cast<double>(width_);
  }

  template <bool Modulates>
  static void finish(const std::array<Strip, out>& strips, const Strip& result, int64_t length,
                     Row row) {
    const std::array<Strip, out> in = strips;
    const Strip target = result;
    const Roundings roundings(in[x].dtype, in[scale].dtype, in[shift].dtype, target.dtype);
    const int64_t size = info(in[x].dtype).block_bytes;
    for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
      __builtin_prefetch(in[x].data + row.ahead + (index * size), 0, 2);
      Pair value =
          (Codec::read(in[x], index, count) - both(splat(row.mean))) * both(splat(row.factor));
      if (in[weight].data != nullptr) {
        value = value * Codec::read(in[weight], index, count);
      }
      if (in[bias].data != nullptr) {
        value = value + Codec::read(in[bias], index, count);
      }
      if constexpr (Modulates) {
        value = modulated<Codec>(Codec::round(value, in[x].dtype), in[scale], in[shift], roundings,
                                 index, count);
      }
      Codec::write(value, target, index, count);
    });
  }

  std::array<Stage, slots> stages_;
  int64_t width_;
  double eps_;
  bool is_centred_;
  bool modulates_;
  bool may_stream_;
};

template <class Codec>
void normalize_rows(const Call& call, const Norm& norm) {
  const TyTensor starts = norm.views[x].without_last();
  std::array<View, slots> views = norm.views;
  views[x] = starts;
  const sdk::Walk<slots> walk(views);
  const bool may_stream = is_worth_streaming(call.result().count(), call.result().dtype());
  const int64_t ahead = byte_size(norm.views[x].dtype(), walk.steps()[x]);
  call.parallel_ranges(walk.count(), sdk::ceil_div(elements_per_task, norm.views[x].extent(-1)),
                       [&](int64_t first, int64_t end, int /*worker*/) {
                         Rows<Codec> rows(norm, call.option(0).real, may_stream);
                         walk.runs(first, end, [&](const auto& at, int64_t count) {
                           rows.normalize(at, walk.steps(), count, ahead);
                         });
                         if (may_stream) {
                           finish_streaming();
                         }
                       });
}

/// Whether it is quicker to copy x into the result, and to work there, than to gather it in each
/// pass.
bool is_best_copied(const Norm& norm) {
  const View result = norm.views[out];
  return std::abs(norm.views[x].stride(-1)) > 1 && result.stride(-1) == 1 &&
         norm.views[x].dtype() == result.dtype() &&
         std::none_of(&norm.views[weight], &norm.views[out], [&](View view) {
           return view && view.at(view.offset()) == result.at(result.offset());
         });
}

void normalize(const Call& call, Norm norm) {
  if (is_best_copied(norm)) {
    convert_view(call, norm.views[x], call.result());
    norm.views[x] = call.result();
  }
  const Dtype dtype = call.result().dtype();
  const bool is_shared = std::ranges::all_of(
      norm.views, [&](View view) { return !view || as_vector_float(view.dtype()) == dtype; });
  with_codec(is_shared ? dtype : mixed, [&]<class Codec>() { normalize_rows<Codec>(call, norm); });
}

template <bool IsCentred>
void plain_norm(const Call& call) {
  normalize(call, {{call.operand(0), call.operand(1), call.operand(2), {}, {}, call.result()},
                   IsCentred});
}

void norm_modulate(const Call& call) {
  normalize(call, {{call.operand(0), call.operand(3), call.operand(4), call.operand(1),
                    call.operand(2), call.result()},
                   call.option(1).integer != 0});
}

}  // namespace

void add_norms(sdk::Kernels& kernels) {
  const auto add = [&](const char* op, std::size_t operands, const char* options, sdk::Run run) {
    kernels.add({.op = op,
                 .operands = std::vector(operands, stageable_floats()),
                 .result = vector_floats(),
                 .options = options,
                 .flags = TY_IN_PLACE,
                 .run = run});
  };
  add("rms_norm", 2, "eps", plain_norm<false>);
  add("layer_norm", 3, "eps", plain_norm<true>);
  add("norm_modulate", 5, "eps norm", norm_modulate);
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
