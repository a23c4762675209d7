// The one way that every call takes: check and infer, route, adapt, allocate, run.
#include "dispatch/adapt.hpp"
#include "dispatch/axis_order.hpp"
#include "dispatch/launch.hpp"
#include "dispatch/planner.hpp"
#include "dispatch/steps.hpp"
#include "runtime/runtime_state.hpp"
#include "tensor/layout.hpp"
#include "tensor/transfer.hpp"

namespace tensoryard::internal {
namespace {

using Tensors = boost::container::small_vector<Tensor, 5>;

Tensor route(const Call& call);
Tensor route_by(const Call& call, std::span<const Plan> plans);

void check_out(const Call& call, const Tensor& out) {
  call.require(!out.is_read_only(), ErrorCode::argument,
               "out is read-only, as mapped and packed tensors are");
  call.require(out.shape() == call.shape, "out is {}; it must have the result's shape, {}", out,
               call.shape);
  call.require(out.dtype() == call.dtype, ErrorCode::dtype,
               "out is {} but the result is {}; `dtype` sets the result's", out, call.dtype);
  call.require(!overlaps_itself(out), "out has strides {}, so its elements overlap", out.strides());
  call.require(!is_quantized(out.dtype()) || (layout_of(raw(out)) & TY_UNIT_STRIDE) != 0,
               "out is {}; its last axis must cover whole blocks, in order", out);
}

/// Whether no operand overlaps `out` by more than is bearable.
bool is_clear_of(const Call& call, const Tensor& out, Overlap bearable) {
  for (int index = 0; index < call.operand_count(); ++index) {
    const bool is_updated = index == 0 && call.op->updates_first;
    if (call.has(index) &&
        overlap(call[index], out) > (is_updated ? Overlap::same_view : bearable)) {
      return false;
    }
  }
  return true;
}

/// Whether the kernel can write straight into the call's `out`.
bool can_write_out(const Call& call, const Plan& plan) {
  const Tensor& out = *call.out;
  return plan.result == call.dtype && device_of(out) == *call.device &&
         plan.kernel->result.allows(layout_of(raw(out))) &&
         is_clear_of(call, out,
                     (plan.kernel->flags & TY_IN_PLACE) != 0 ? Overlap::same_view : Overlap::none);
}

/// Runs the plan's kernel on operands that fit it. False if it declines.
[[gnu::always_inline]] inline bool launch_as_is(const Call& call, const Plan& plan,
                                                const Tensor& result, const Context& current) {
  const Kernel& kernel = *plan.kernel;
  Launch launch(*call.device, {call.operands.data(), call.operands.size()}, result,
                kernel.user_data);
  launch.set_options({call.options.data(), call.op->info.options.size()}, plan.working);
  if (call.second != nullptr) [[unlikely]] {
    launch.add_second(call.second->made);
  }
  if (!launch.prepare(kernel)) {
    return false;
  }
  if (!current.is_rehearsal) {
    launch.run(kernel.run, {call.op->info.name, kernel.name});
  } else if (current.actions != nullptr) {
    current.actions->push_back({.depth = current.depth,
                                .subject = std::string(call.op->info.name),
                                .kernel = kernel.name,
                                .device = (*call.device)->name,
                                .row = kernel.row});
  }
  return true;
}

/// make(index) for each operand that is present.
Tensors each_operand(const Call& call, auto make) {
  Tensors operands;
  for (int index = 0; index < call.operand_count(); ++index) {
    operands.push_back(call.has(index) ? make(index) : Tensor());
  }
  return operands;
}

/// For an op that updates its first operand, when the result is another tensor.
[[gnu::noinline]] bool launch_on_copy(const Call& call, const Plan& plan, const Tensor& result) {
  const Tensors operands = each_operand(
      call, [&](int index) { return index == 0 ? copy(call[0], {.out = result}) : call[index]; });
  return launch_as_is(Call(call, {operands.data(), operands.size()}, *call.device), plan, result,
                      context());
}

[[gnu::always_inline]] inline bool launch(const Call& call, const Plan& plan, const Tensor& result,
                                          const Context& current) {
  return call.op->updates_first && overlap(call[0], result) != Overlap::same_view
             ? launch_on_copy(call, plan, result)
             : launch_as_is(call, plan, result, current);
}

[[noreturn]] void refuse(const Call& call, std::string_view wanted = "kernel") {
  fail(ErrorCode::unsupported, "{}: {} has no {} that gives {} from these", call.describe(),
       (*call.device)->name, wanted, call.dtype);
}

Tensor run_adapted(const Call& call, const Plan& plan) {
  const Tensors operands =
      each_operand(call, [&](int index) { return adapt_operand(call, plan, index); });
  Call adapted(call, {operands.data(), operands.size()}, *call.device);
  adapted.out = call.out;
  const bool is_in_place = call.out != nullptr && can_write_out(adapted, plan);
  const Tensor made = is_in_place
                          ? *call.out
                          : allocate(call.shape, plan.result, *call.device, context().is_rehearsal);
  if (!launch(adapted, plan, made, context())) {
    refuse(call);
  }
  return is_in_place ? made : deliver(call, made);
}

/// The parts write into a temporary if an early one might spoil what a later one reads.
Tensor run_decomposed(const Call& call) {
  const Tensors operands = each_operand(call, [&](int index) { return on_device(call, index); });
  Call local(call, {operands.data(), operands.size()}, *call.device);
  const bool is_in_place = call.out != nullptr && device_of(*call.out) == *call.device &&
                           is_clear_of(local, *call.out, Overlap::none);
  local.out = is_in_place ? call.out : nullptr;
  Tensor made;
  {
    const StepScope step(Step::decompose, call, the_call);
    made = call.op->decompose(local);
  }
  if (!made) {
    refuse(call);
  }
  return is_in_place ? made : deliver(call, made);
}

/// Gives a call its second result, if the op has one.
void make_second(const Call& call) {
  if (call.second != nullptr) [[unlikely]] {
    call.second->made =
        allocate(call.second->shape, call.second->dtype, *call.device, context().is_rehearsal);
  }
}

Tensor run_on_host(const Call& call) {
  const StepScope step(Step::fallback, call, the_call);
  const DevicePointer host = host_of(*call.device);
  const Tensors operands = each_operand(call, [&](int index) {
    return device_of(call[index]) == host ? call[index] : moved(plain_operand(call, index), host);
  });
  Call local(call, {operands.data(), operands.size()}, host);
  local.out = call.out != nullptr && device_of(*call.out) == host ? call.out : nullptr;
  std::optional<Call::Second> second;
  local.second = call.second != nullptr ? &second.emplace(*call.second) : nullptr;
  make_second(local);
  const Tensor made = route(local);
  if (second) {
    copy_across(second->made, call.second->made);
  }
  if (call.out == nullptr) {
    return moved(made, *call.device);
  }
  if (local.out == nullptr) {
    copy_across(made, *call.out);
  }
  return *call.out;
}

/// Tries ways to run a call, each in rehearsal first, so that one that fails leaves no trace.
class Attempts {
 public:
  template <class Way>
  Tensor operator()(Way way) {
    Tensor result;
    if (std::optional<Error> error = rehearse([&] { result = way(); })) {
      if (error->code() == ErrorCode::denied && !denial_) {
        denial_ = std::move(error);
      }
      return {};
    }
    return context().is_rehearsal ? result : way();
  }

  [[noreturn]] void give_up(const Call& call, std::string_view wanted = "kernel") const {
    if (denial_) {
      throw Error(*denial_);
    }
    refuse(call, wanted);
  }

 private:
  std::optional<Error> denial_;
};

[[gnu::noinline]] Tensor route_with_steps(const Call& call, std::span<const Plan> plans) {
  Attempts attempt;
  Tensor result;
  for (const Plan& plan : plans) {
    result = result ? result : attempt([&] { return run_adapted(call, plan); });
  }
  if (!result && call.op->decompose != nullptr) {
    result = attempt([&] { return run_decomposed(call); });
  }
  if (!result && !(*call.device)->is_host() && !context().bans(Step::fallback)) {
    result = attempt([&] { return run_on_host(call); });
  }
  if (!result) {
    attempt.give_up(call);
  }
  return result;
}

/// Launches the first plan's kernel on the call as it is, and goes on to the others if it declines.
Tensor run_directly(const Call& call, std::span<const Plan> plans) {
  const Context& current = context();
  Tensor result = call.out != nullptr
                      ? Tensor(*call.out)
                      : allocate(call.shape, call.dtype, *call.device, current.is_rehearsal);
  if (!launch(call, plans[0], result, current)) [[unlikely]] {
    result = {};
    result = route_by(call, plans.subspan(1));
  }
  return result;
}

Tensor route_by(const Call& call, std::span<const Plan> plans) {
  const bool fits = !plans.empty() && plans[0].cost == 0 &&
                    (call.out == nullptr || can_write_out(call, plans[0]));
  return fits ? run_directly(call, plans) : route_with_steps(call, plans);
}

Tensor route(const Call& call) {
  const Plans* const cached =
      call.operand_count() <= most_signed_operands
          ? (*call.device)->plans.find(signature_of(call), [&] { return make_plans(call); })
          : nullptr;
  return cached != nullptr ? route_by(call, *cached) : route_by(call, make_plans(call));
}

/// With no decomposition and no fallback.
Tensor route_to(const Call& call, std::string_view kernel) {
  Attempts attempt;
  for (const Plan& plan : make_plans(call)) {
    if (plan.kernel->name == kernel || plan.kernel->id == kernel) {
      if (Tensor result = attempt([&] { return run_adapted(call, plan); })) {
        return result;
      }
    }
  }
  attempt.give_up(call, fmt::format("kernel '{}'", kernel));
}

/// Runs a pointwise call with its axes in `order`, and gives a result whose axes lie that way.
[[gnu::noinline]] Tensor route_in_order(const Call& call, const Shape& order) {
  const Tensors operands =
      each_operand(call, [&](int index) { return call[index].permute(order); });
  const Tensor out = call.out != nullptr ? call.out->permute(order) : Tensor();
  Call ordered(call, {operands.data(), operands.size()}, *call.device);
  ordered.out = out ? &out : nullptr;
  Shape inverse = order;
  for (int axis = 0; axis < order.rank(); ++axis) {
    ordered.shape[axis] = call.shape[static_cast<int>(order[axis])];
    inverse[static_cast<int>(order[axis])] = axis;
  }
  const Tensor result = route(ordered);
  return call.out != nullptr ? *call.out : result.permute(inverse);
}

[[gnu::always_inline]] inline Tensor infer_and(Call& call, auto route_call) {
  call.op->infer(call);
  if (call.out != nullptr) {
    check_out(call, *call.out);
  }
  make_second(call);
  if (std::ranges::contains(call.shape, 0)) [[unlikely]] {
    return call.out != nullptr ? *call.out : allocate(call.shape, call.dtype, *call.device, true);
  }
  return route_call();
}

}  // namespace

Tensor Call::dispatch() try {
  const bool is_pointwise = op->is_pointwise;  // `infer` may turn a cast into a copy
  return infer_and(*this, [&] {
    // What a routing step makes is row-major, as the kernel that it is for may need.
    const auto order = is_pointwise && shape.rank() > 1 && !context().purpose.step
                           ? shared_axis_order(*this)
                           : std::nullopt;
    return order ? route_in_order(*this, *order) : route(*this);
  });
} catch (const std::bad_alloc&) {
  refuse_no_heap();
}

Tensor Call::dispatch_to(std::string_view kernel) {
  return minding_heap([&] { return infer_and(*this, [&] { return route_to(*this, kernel); }); });
}

}  // namespace tensoryard::internal
