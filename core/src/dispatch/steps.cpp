#include "dispatch/steps.hpp"

#include "runtime/runtime_state.hpp"

namespace tensoryard {

std::string_view name(Step step) {
  constexpr std::array names{"contiguous", "cast",     "dequantize", "unpack",
                             "decompose",  "transfer", "fallback"};
  return names.at(static_cast<std::size_t>(step));
}

namespace internal {
namespace {

Policy policy_for(const Config& config, Step step, std::int64_t bytes) {
  if (const auto chosen = config.adapt.find(step); chosen != config.adapt.end()) {
    return chosen->second;
  }
  const bool is_costly = step == Step::unpack || step == Step::fallback ||
                         (step == Step::dequantize && bytes > (64 << 20)) ||
                         (step == Step::transfer && bytes > (1 << 20));
  return is_costly ? Policy::warn : Policy::allow;
}

std::string describe(const Call& call, int subject) {
  if (subject == the_result) {
    return fmt::format("the result: {}{}", call.dtype, call.shape);
  }
  return subject == the_call ? std::string(call.op->info.name) : call.describe(subject);
}

/// The same for calls that differ only in shape.
std::string warning_key(Step step, const Call& call) {
  std::string key =
      fmt::format("{} {} {} {}", name(step), call.op->info.name, (*call.device)->name, call.dtype);
  for (const Tensor* operand : std::span(call.operands.data(), std::min(call.operand_count(), 5))) {
    key += operand != nullptr ? name(operand->dtype()) : "-";
  }
  return key;
}

Context begin(Step step, const Call& call, int subject, std::int64_t bytes) {
  const DeviceState& device = **call.device;
  RuntimeState& runtime = device.runtime;
  const auto need = [&] {
    return fmt::format("{} on {} needs the step '{}' for {}", call.describe(), device.name,
                       name(step), describe(call, subject));
  };
  Context inner = context();
  if (inner.bans(step)) {
    fail(ErrorCode::unsupported, "{}", need());
  }
  const Policy policy = policy_for(runtime.config, step, bytes);
  if (policy == Policy::deny) {
    fail(ErrorCode::denied, "{}, which the config denies", need());
  }
  if (inner.actions != nullptr) {
    inner.actions->push_back({.depth = inner.depth,
                              .step = step,
                              .subject = describe(call, subject),
                              .device = device.name});
  }
  if (!inner.is_rehearsal) {
    runtime.step_counts[static_cast<std::size_t>(step)].fetch_add(1, std::memory_order_relaxed);
    if (policy == Policy::warn && runtime.log.is_first_time(warning_key(step, call))) {
      runtime.log.write(LogLevel::warn, need());
    }
  }
  ++inner.depth;
  inner.purpose = {step, call.op->info.name};
  if (step == Step::fallback) {
    inner.banned = 0;  // the CPU starts afresh
    return inner;
  }
  // If a part had to go to the CPU, the whole call had better. Decompositions may nest.
  return (step == Step::decompose ? inner : inner.banning(step)).banning(Step::fallback);
}

}  // namespace

StepScope::StepScope(Step step, const Call& call, int subject, std::int64_t bytes)
    : scope_(begin(step, call, subject, bytes)) {}

}  // namespace internal
}  // namespace tensoryard
