// The ops that read or write at indices. Where a run of elements shares one, it moves as a whole.
#include <tensoryard/sdk/elementwise.hpp>
#include <tensoryard/sdk/indexing.hpp>

#include "ids.hpp"
#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

/// Takes a run of the indexed tensor, and one of the other.
using Move = void (*)(const Run& indexed, const Run& other, int64_t count);

void move_part(View index, View indexed, View other, int64_t stride, int64_t first, int64_t end,
               Move move) {
  const auto walk = sdk::walk(index, indexed, other);
  const auto [index_step, indexed_step, other_step] = walk.steps();
  const Run ours{indexed.base(), indexed.dtype()};
  const Run theirs{other.base(), other.dtype()};
  walk.runs(first, end,
            [&, index_step = index_step, indexed_step = indexed_step, other_step = other_step](
                const auto& at, int64_t length) {
              const int64_t shared = index_step == 0 ? length : 1;
              for (int64_t done = 0; done < length; done += shared) {
                const auto id = index.read<int64_t>(at[0] + (done * index_step));
                move({ours.after(at[1] + (done * indexed_step) + (id * stride)).data, ours.dtype,
                      indexed_step},
                     {theirs.after(at[2] + (done * other_step)).data, theirs.dtype, other_step},
                     shared);
              }
            });
}

void gather(const Call& call) {
  const View index = call.operand(1);
  const auto work = sdk::Indexing::of(call, call.operand(0));
  check_ids(sdk::distinct(index), work.extent);
  call.parallel_ranges(
      index.count(), elements_per_task, [&](int64_t first, int64_t end, int /*worker*/) {
        move_part(index, work.indexed, call.result(), work.stride, first, end, convert);
      });
}

/// Threads share out another axis than the indexed one, so writes to one place keep their order.
void update(const Call& call, Move move) {
  const View index = call.operand(1);
  const auto work = sdk::Indexing::of(call, call.result());
  check_ids(sdk::distinct(index), work.extent);
  if (index.count() == 0) {
    return;
  }
  int split = 0;
  while (split < index.rank() - 1 && (split == work.axis || index.extent(split) == 1)) {
    ++split;
  }
  const int64_t extent = index.extent(split);
  const int64_t least = split == work.axis ? extent : (split == index.rank() - 1 ? 512 : 1);
  const int64_t grain = std::max(least, elements_per_task / (index.count() / extent));
  call.parallel_ranges(extent, grain, [&](int64_t first, int64_t end, int /*worker*/) {
    const auto part = [&](View view) { return view.narrowed(split, first, end - first); };
    move_part(part(index), part(work.indexed), part(call.operand(2)), work.stride, 0,
              View(part(index)).count(), move);
  });
}

void scatter(const Call& call) {
  update(call, [](const Run& to, const Run& from, int64_t count) { convert(from, to, count); });
}

template <class T>
void add_run(const Run& to, const Run& from, int64_t count) {
  using Sum = std::conditional_t<sdk::NarrowElement<T>, float, T>;
  T* const sums = reinterpret_cast<T*>(to.data);
  const T* const terms = reinterpret_cast<const T*>(from.data);
  const auto add_all = [&](int64_t to_step, int64_t from_step) TY_LAMBDA {
    for (int64_t at = 0; at < count; ++at) {
      sums[at * to_step] = sdk::convert<T>(sdk::elementwise::Add::apply(
          sdk::convert<Sum>(sums[at * to_step]), sdk::convert<Sum>(terms[at * from_step])));
    }
  };
  to.step == 1 && from.step == 1 ? add_all(1, 1) : add_all(to.step, from.step);
}

template <class... Ts>
void add_index_add(sdk::Kernels& kernels) {
  const auto add = [&](Dtype dtype, sdk::Run run) {
    kernels.add({.op = "index_add",
                 .operands = {{dtype}, sdk::any_integer, {dtype}},
                 .result = {dtype},
                 .options = "axis",
                 .run = run});
  };
  (add(sdk::dtype_of<Ts>, [](const Call& call) { update(call, add_run<Ts>); }), ...);
}

}  // namespace

void add_indexing(sdk::Kernels& kernels) {
  using sdk::any_dense;
  using sdk::any_integer;
  for (const char* op : {"gather", "index_select"}) {
    kernels.add({.op = op,
                 .operands = {any_dense, any_integer},
                 .result = any_dense,
                 .options = "axis",
                 .run = gather});
  }
  for (const char* op : {"scatter", "index_copy"}) {
    kernels.add({.op = op,
                 .operands = {any_dense, any_integer, any_dense},
                 .result = any_dense,
                 .options = "axis",
                 .run = scatter});
  }
  add_index_add<float, Bfloat16, Float16, std::int32_t, int64_t>(kernels);
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
