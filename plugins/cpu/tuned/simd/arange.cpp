// arange, with the reference's arithmetic: in i64 or f64, and then cast.
#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

/// Element i is start + i * step, which is worked out as `Sum` and held as T.
template <class T, class Sum>
void count_as(const Call& call, Sum start, Sum step) {
  const View out = call.result();
  const Run all{out.at(out.offset()), out.dtype(), out.stride(0)};
  call.parallel_ranges(
      out.count(), 2 * elements_per_task, [&](int64_t first, int64_t end, int /*worker*/) HWY_ATTR {
        alignas(64) std::array<T, Stage::capacity> buffer;
        const bool is_direct = all.step == 1 && all.dtype == sdk::dtype_of<T>;
        for (; first < end; first += Stage::capacity) {
          const auto count = static_cast<int>(std::min(Stage::capacity, end - first));
          T* const values = is_direct ? reinterpret_cast<T*>(all.after(first).data) : buffer.data();
          const auto before = static_cast<Sum>(first);
          for (int index = 0; index < count; ++index) {
            values[index] = static_cast<T>(start + ((before + static_cast<Sum>(index)) * step));
          }
          if (!is_direct) {
            convert({reinterpret_cast<std::byte*>(values), sdk::dtype_of<T>}, all.after(first),
                    count);
          }
        }
      });
}

void arange(const Call& call) {
  const TyValue& start = call.option(1);
  const TyValue& step = call.option(2);
  const Dtype dtype = call.result().dtype();
  if (start.kind != TY_INTEGER || step.kind != TY_INTEGER) {
    (dtype == f32 ? count_as<float, double> : count_as<double, double>)(call, start.real,
                                                                        step.real);
    return;
  }
  const double reach =
      std::abs(start.real) + (static_cast<double>(call.result().count()) * std::abs(step.real));
  if (is_vector_float(dtype) && reach <= 0x1p24) {  // f32 holds these exactly
    count_as<float, int>(call, static_cast<int>(start.integer), static_cast<int>(step.integer));
  } else {  // the product may wrap; the sum is in range
    count_as<int64_t, std::uint64_t>(call, start.integer, step.integer);
  }
}

}  // namespace

void add_arange(sdk::Kernels& kernels) {
  kernels.add(
      {.op = "arange", .result = sdk::any_dense, .options = "stop start step", .run = arange});
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
