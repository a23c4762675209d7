// `attention`: how its rows and keys are shared out. The pieces do not depend on the thread count.
#include "tuned/simd/attention.hpp"

#include "ids.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

/// With few rows, the keys are cut into parts, so that one head can keep several threads busy.
constexpr int64_t least_part_keys = 512, most_parts = 16;
/// Below this many products, waking a thread costs more than it saves.
constexpr int64_t least_shared_work = 1 << 15;

struct Plan {
  explicit Plan(const AttentionCall& work)
      : is_by_rows(work.rows() < ByRows::most_rows),
        part_keys(std::max(least_part_keys, sdk::ceil_div(work.keys, most_parts))),
        parts(std::max<int64_t>(1, sdk::ceil_div(work.keys, part_keys))),
        part_length(work.rows() * ByRows::state_length(work)),
        workspace(
            sdk::round_up(is_by_rows ? ByRows::workspace(work) : ByLanes::workspace(work), 16)),
        states(is_by_rows ? work.sets() * parts * part_length : 0) {}

  bool is_by_rows;
  int64_t part_keys, parts, part_length;
  int64_t workspace, states;  // in floats: for each worker, and after those
};

std::optional<int64_t> scratch_for(const Call& call) {
  const Plan plan{AttentionCall(call)};
  return byte_size(f32, (call.workers() * plan.workspace) + plan.states);
}

template <bool HasBf16Dot>
void attention(const Call& call) {
  const AttentionCall work(call);
  const Plan plan(work);
  if (call.operand(4)) {
    check_ids(call.operand(4), work.keys + 1);
  }
  auto* const memory = reinterpret_cast<float*>(call.scratch());
  if (!plan.is_by_rows) {
    // More blocks where there are few sets. A row's answer is the same in any block.
    const int64_t wanted = sdk::ceil_div(work.sets() * work.rows(), 4 * call.workers());
    const int64_t block = std::min<int64_t>(ByLanes::most_rows, sdk::round_up(wanted, pair_length));
    const int64_t blocks = sdk::ceil_div(work.rows(), block);
    call.parallel_for(work.sets() * blocks, [&](int64_t task, int worker) {
      const int64_t first = (blocks - 1 - (task % blocks)) * block;  // the longest first
      ByLanes::attend(work, work.set(task / blocks), first, std::min(block, work.rows() - first),
                      HasBf16Dot, memory + (worker * plan.workspace));
    });
    return;
  }
  int64_t longest = 1;
  for (int64_t batch = 0; batch < work.batches; ++batch) {
    longest = std::max(longest, work.length_of({batch, 0}));
  }
  const int64_t parts = sdk::ceil_div(longest, plan.part_keys);
  const int64_t task_work = work.rows() * std::min(longest, plan.part_keys) * work.width;
  float* const states = memory + (call.workers() * plan.workspace);
  call.parallel_ranges(work.sets() * parts, sdk::ceil_div(least_shared_work, task_work),
                       [&](int64_t first, int64_t end, int worker) {
                         for (int64_t task = first; task < end; ++task) {
                           const int64_t key = task % parts * plan.part_keys;
                           ByRows::attend(work, work.set(task / parts), 0,
                                          static_cast<int>(work.rows()), key, key + plan.part_keys,
                                          states + (task * plan.part_length),
                                          memory + (worker * plan.workspace));
                         }
                       });
  call.parallel_ranges(work.sets() * work.rows(),
                       sdk::ceil_div(elements_per_task, parts * work.value_width),
                       [&](int64_t first, int64_t end, int /*worker*/) {
                         for (int64_t index = first; index < end; ++index) {
                           const int64_t set = index / work.rows();
                           const int64_t row = index % work.rows();
                           ByRows::finish(work, work.set(set), row,
                                          states + (set * parts * plan.part_length) +
                                              (row * ByRows::state_length(work)),
                                          parts, plan.part_length);
                         }
                       });
}

}  // namespace

void add_attention(sdk::Kernels& kernels, bool has_bf16_dot) {
  sdk::add_attention_rows(kernels, stageable_floats(), scratch_for,
                          has_bf16_dot ? attention<true> : attention<false>);
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
