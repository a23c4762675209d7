// moe_linear: gathers the ids into batches by expert, and runs the shaders of `linear` on those.
// The host never learns the ids.
#include <tensoryard/sdk/matrices.hpp>

#include "kernels/products.hpp"

namespace tensoryard::vulkan {
namespace {

constexpr int threads = 128;

/// As route.comp and products/routes.glsl have them.
enum Stage : std::uint8_t { clear, count, allot, place };
using Pair = std::array<std::int64_t, 2>;

struct Parameters {
  Rows rows;
  std::int64_t experts, batch_count;
  Address batches, places, ranks, counts, firsts;
  std::uint32_t batch_rows, stage;
};

Routes route(Job& job, sdk::View x, std::uint32_t batch_rows) {
  const sdk::View w = job.call.operand(1);
  const sdk::View ids = job.call.operand(2);
  const std::int64_t slots = ids.count();
  const std::int64_t experts = w.extent(0);
  if (std::max(slots, experts) > INT32_MAX) {
    throw sdk::Failure(TY_FAILED, "a call takes at most 2^31 - 1 ids and experts");
  }
  const std::int64_t batches = std::min(slots, (slots / batch_rows) + experts + 1);
  Layout layout = Layout::along_last({job.call.result(), x, ids});
  layout.forms[0] = layout.forms[1] = 0;
  Parameters given{.rows = layout.rows,
                   .experts = experts,
                   .batch_count = batches,
                   .batches = address_of(job.take<Pair>(batches)),
                   .places = address_of(job.take<Pair>(batches * batch_rows)),
                   .batch_rows = batch_rows};
  const auto launch = [&](Stage stage, std::int64_t items, Refusal refusal = {}) {
    given.stage = stage;
    job.launch(shaders::route, layout.constants({}), given, sdk::ceil_div(items, threads), refusal);
  };
  if (batch_rows > 1) {
    given.ranks = address_of(job.take<std::uint32_t>(slots));
    given.counts = address_of(job.take<std::uint32_t>(experts + 2));
    given.firsts = address_of(job.take<std::uint32_t>(experts + 1));
    launch(clear, std::max(experts + 2, batches));
    launch(count, slots);
    launch(allot, experts + 1);
  }
  launch(place, slots, {sdk::bad_id, experts});
  return {given.batches, given.places, batches, w.extent(0) > 1 ? w.stride(0) : 0};
}

void moe_linear(Job& job) {
  const sdk::View w = job.call.operand(1);
  const std::int64_t slots = job.call.operand(2).count();
  const std::int64_t in_use = std::clamp<std::int64_t>(w.extent(0), 1, slots);
  const Plan plan =
      Plan::of(job.features(), in_use, sdk::ceil_div(slots, in_use), job.call.operand(0), w);
  const TyTensor x = ready_x(job, plan, job.call.operand(0));
  const TyTensor result = sdk::folded(job.call.result()).value_or(TyTensor{});
  multiply(job, plan, {x, sdk::first_matrix(w), {}, result, route(job, x, plan.rows)});
}

}  // namespace

void add_experts(sdk::Kernels& kernels) {
  add_product_rows(kernels,
                   {.op = "moe_linear",
                    .operands = {floats, {}, sdk::any_integer},
                    .prepare = Job::prepare<moe_linear>,
                    .run = Job::run<moe_linear>},
                   TY_UNIT_STRIDE);
}

}  // namespace tensoryard::vulkan
