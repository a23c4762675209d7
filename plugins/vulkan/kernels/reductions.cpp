// sum, mean, min, max, argmin and argmax.
#include "kernels/rows.hpp"

namespace tensoryard::vulkan {
namespace {

/// As reduce.comp has them.
enum Goal : std::uint8_t { sum, mean, min, max, argmin, argmax };

constexpr std::int64_t state_bytes = 16;
/// A thread takes the least where that gives the device enough threads. The most keeps a sum of
/// floats right, and a loop short.
constexpr std::int64_t least_items = 16, most_items = 512, enough_threads = 1 << 19;

struct Parameters {
  Rows rows;
  std::int64_t outputs, parts, items, row_pieces;
  Address earlier_parts, own_parts;
};

Layout layout_of(const sdk::Call& call) {
  const sdk::View x = call.operand(0);
  if (call.option(0).kind == TY_UNSET) {
    TyTensor only = x.raw();
    only.storage = &call.result().storage();
    only.offset = call.result().offset();
    std::ranges::fill(only.strides, 0);
    return Layout::merged({x, only});
  }
  const auto axis = static_cast<int>(call.option(0).integer);
  const bool keeps_axis = call.option(1).integer != 0;
  return Layout::along_last(
      {x.with_last(axis),
       keeps_axis ? sdk::View(call.result().with_last(axis)).without_last() : call.result().raw()});
}

void reduce(Job& job, Goal goal) {
  const Layout layout = layout_of(job.call);
  const Rows& rows = layout.rows;
  const std::int64_t outputs = job.call.result().count();
  const bool has_many_rows = rows.count != outputs;
  // Where outputs are neighbours in memory, so must their threads be.
  const bool is_across = !has_many_rows && rows.strides[0][0] == 1 && rows.extents[0] >= 16;
  Parameters parameters{.rows = rows,
                        .outputs = outputs,
                        .parts = rows.count / outputs * layout.pieces(),
                        .row_pieces = layout.pieces()};
  bool reads_parts = false;
  do {
    const std::int64_t items = parameters.items = parameters.parts;
    const std::int64_t threads =
        std::clamp(enough_threads / outputs, sdk::ceil_div(items, most_items),
                   sdk::ceil_div(items, least_items));
    const std::uint32_t team_bits = is_across && !reads_parts ? 0 : thread_bits(threads);
    const std::int64_t parts = parameters.parts =
        std::max(1L, sdk::ceil_div(threads, 1 << team_bits));
    parameters.earlier_parts = std::exchange(
        parameters.own_parts, address_of(job.take(parts > 1 ? outputs * parts * state_bytes : 0)));
    job.launch(shaders::reduce,
               layout.constants({team_bits, goal, reads_parts ? 1U : 0U, has_many_rows ? 1U : 0U}),
               parameters, sdk::ceil_div(outputs * parts, 1 << (group_bits - team_bits)));
    reads_parts = true;
  } while (parameters.parts > 1);
}

template <Goal Wanted>
void reduce(Job& job) {
  reduce(job, Wanted);
}

/// An extreme is copied as it is stored.
template <Goal Wanted>
std::optional<std::int64_t> prepare(const sdk::Call& call) {
  const bool copies = Wanted == min || Wanted == max;
  return copies && call.operand(0).dtype() != call.result().dtype()
             ? std::nullopt
             : Job::prepare<reduce<Wanted>>(call);
}

template <Goal Wanted>
void add(sdk::Kernels& kernels, const char* op) {
  kernels.add({.op = op,
               .operands = {floats | integers},
               .result = floats | integers,
               .options = "axis keepdims",
               .prepare = prepare<Wanted>,
               .run = Job::run<reduce<Wanted>>});
}

}  // namespace

void add_reductions(sdk::Kernels& kernels) {
  add<sum>(kernels, "sum");
  add<mean>(kernels, "mean");
  add<min>(kernels, "min");
  add<max>(kernels, "max");
  add<argmin>(kernels, "argmin");
  add<argmax>(kernels, "argmax");
}

}  // namespace tensoryard::vulkan
