// What the rows for linear, matmul and moe_linear share.
#pragma once

#include "kernels/factors.hpp"
#include "kernels/gemm.hpp"

namespace tensoryard::cuda {

inline const Properties& properties_of(const sdk::Call& call) { return device_of(call).properties; }
inline bool always(const sdk::Call& /*call*/) { return true; }

inline std::int64_t rows_of(const sdk::Call& call) {
  return call.result().count() / call.result().extent(-1);
}

inline TyTensor readable_x(Job& job, Dtype dtype) {
  const sdk::View x = job.call.operand(0);
  const std::optional<TyTensor> matrix = folded(x);
  return matrix ? readable(job, *matrix, dtype) : as_matrix(job.copy_as(x, dtype));
}

/// With K = 0 the result is the bias, or zeros. True if that was the case.
inline bool settles_empty(Job& job) {
  const sdk::Call& call = job.call;
  if (call.operand(0).extent(-1) != 0) {
    return false;
  }
  if (const sdk::View bias = call.operand(2)) {
    const TyTensor result = as_matrix(call.result());
    job.cast(Multiplier::repeated(bias, result), result);
  } else if (job.runs) {
    fill_with(call, {TY_INTEGER, 0, 0}, call.result());
  }
  return true;
}

/// Rewrites w, which comes to `bytes` in all, a slab of its first axis at a time, so that the
/// scratch stays bounded. A slab's length is a multiple of `grain`.
class Slabs {
 public:
  Slabs(const sdk::Call& call, std::int64_t bytes, std::int64_t grain) : w_(call.operand(1)) {
    const std::int64_t most = std::min(std::int64_t{128} << 20, properties_of(call).memory / 64);
    const std::int64_t length = sdk::ceil_div(w_.extent(0), sdk::ceil_div(bytes, most));
    length_ = std::min(w_.extent(0), sdk::round_up(length, grain));
  }

  [[nodiscard]] TyTensor largest() const { return w_.narrowed(0, 0, length_); }

  /// Calls visit(part of w, as much of `room`, where the part starts).
  template <class Visit>
  void each(sdk::View room, Visit visit) const {
    for (std::int64_t first = 0; first < w_.extent(0); first += length_) {
      const std::int64_t length = std::min(length_, w_.extent(0) - first);
      visit(w_.narrowed(0, first, length), room.narrowed(0, 0, length), first);
    }
  }

 private:
  sdk::View w_;
  std::int64_t length_;
};

/// Whether w's rows can be found in panels: its own, or those made for the call.
inline bool has_panels(const sdk::Call& call) {
  const sdk::View w = call.operand(1);
  return w.extent(-1) <= longest_panel &&
         (!w.is_packed() || w.extent(-2) == 1 || w.stride(-2) == w.extent(-1));
}

/// `multiply_tiles` writes whole chunks, so its first row must start one.
inline bool has_tiles(const sdk::Call& call) {
  const sdk::View w = call.operand(1);
  return has_panels(call) && (!w.is_packed() || w.offset() % (8 * std::max(w.extent(-1), 1L)) == 0);
}

inline sdk::Rule floats() { return {bf16, f16, f32}; }
inline sdk::Rule blocks(const char* packing, unsigned layouts = 0) {
  return sdk::any_quantized.with(TY_UNIT_STRIDE | layouts, packing);
}

/// What a row needs of the GPU.
enum class Needs : std::uint8_t { nothing, bf16, warp_groups };

inline void require(Needs needs, const Properties& gpu) {
  if ((needs == Needs::bf16 && !gpu.has_bf16()) ||
      (needs == Needs::warp_groups && !gpu.has_warp_groups)) {
    throw sdk::Failure(TY_ABSENT, "the row is for a newer GPU");  // the core then stops asking
  }
}

template <Needs Hardware, bool (*Suits)(const sdk::Call&), void (*Work)(Job&)>
sdk::Kernel product_row(const char* op, const char* variant, int priority,
                        const std::vector<sdk::Rule>& operands) {
  return {.op = op,
          .operands = operands,
          .result = floats().with(TY_CONTIGUOUS),
          .options = "precision",  // every kernel meets `accurate`, and none could gain from `fast`
          .prepare =
              [](const sdk::Call& call) {
                require(Hardware, properties_of(call));
                return Suits(call) ? Job::prepare<Work>(call) : std::nullopt;
              },
          .run = Job::run<Work>,
          .variant = variant,
          .priority = priority};
}

}  // namespace tensoryard::cuda
