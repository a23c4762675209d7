// fill and arange.
#include <bit>

#include "kernels/rows.hpp"

namespace tensoryard::vulkan {
namespace {

void fill(Job& job) {
  const TyValue& value = job.call.option(0);
  std::int64_t bits = 0;
  sdk::visit_dense(job.call.result().dtype(), [&]<class T>() {
    sdk::store(&bits, value.kind == TY_INTEGER ? sdk::convert<T>(value.integer)
                                               : sdk::convert<T>(value.real));
  });
  sweep<2>(job, shaders::fill, Layout::merged({job.call.result()}), {}, {bits});
}

bool is_whole(const sdk::Call& call) {
  return call.option(1).kind == TY_INTEGER && call.option(2).kind == TY_INTEGER;
}

bool counts_in_f64(const sdk::Call& call) {
  return !is_whole(call) || call.result().dtype() == f64;
}

void arange(Job& job) {
  const sdk::Call& call = job.call;
  const auto bits_of = [&](const TyValue& value) {
    return is_whole(call) ? value.integer : std::bit_cast<std::int64_t>(value.real);
  };
  sweep(job, counts_in_f64(call) ? shaders::count_doubles : shaders::fill,
        Layout::merged({call.result()}), {is_whole(call) ? 1U : 0U},
        std::array{bits_of(call.option(1)), bits_of(call.option(2))});
}

}  // namespace

void add_generators(sdk::Kernels& kernels) {
  kernels.add({.op = "fill", .result = sdk::any_dense, .options = "value", .run = Job::run<fill>});
  kernels.add(
      {.op = "arange",
       .result = sdk::any_dense,
       .options = "stop start step",
       .prepare = [](const sdk::Call& call) { return needing_f64(call, counts_in_f64(call)); },
       .run = Job::run<arange>});
}

}  // namespace tensoryard::vulkan
