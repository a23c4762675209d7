// The norms, norm_modulate and softmax, on held_row.glsl.
#include <bit>

#include "kernels/rows.hpp"

namespace tensoryard::vulkan {
namespace {

enum Stage : std::uint8_t { whole, gather, finish };

constexpr std::int64_t usual_turns = 4, most_held_turns = 16;
/// Each part's team reads the sums of all the others.
constexpr std::int64_t most_parts = 1024;
/// With this many rows, one team to each fills the device; and this many turns keep its sums right.
constexpr std::int64_t many_rows = 512, most_whole_turns = 256;

struct Parameters {
  Rows rows;
  std::int64_t parts, part_turns;
  Address sums;
  float eps;
};

void launch_rows(Job& job, const Shader& shader, const Views& views, double eps, bool centres) {
  const Layout layout = Layout::along_last(views);
  const std::int64_t rows = layout.rows.count;
  const std::uint32_t team_bits = thread_bits(sdk::ceil_div(layout.pieces(), usual_turns));
  const std::int64_t turns = sdk::ceil_div(layout.pieces(), 1 << team_bits);
  const std::int64_t part_turns = turns <= (rows >= many_rows ? most_whole_turns : 2 * usual_turns)
                                      ? turns
                                      : std::max(usual_turns, sdk::ceil_div(turns, most_parts));
  const std::int64_t parts = sdk::ceil_div(turns, part_turns);
  const std::uint32_t held = part_turns <= most_held_turns ? part_turns : 0;
  const Parameters parameters{layout.rows, parts, part_turns,
                              address_of(job.take<float>(parts > 1 ? 4 * rows * parts : 0)),
                              static_cast<float>(eps)};
  const auto launch = [&](Stage stage) {
    job.launch(shader, layout.constants({team_bits, stage, held, centres ? 1U : 0U}), parameters,
               sdk::ceil_div(rows * parts, 1 << (group_bits - team_bits)));
  };
  if (parts > 1) {
    launch(gather);
  }
  launch(parts > 1 ? finish : whole);
}

template <bool Centres>
void norm(Job& job) {
  const sdk::Call& call = job.call;
  launch_rows(job, shaders::normalize,
              {call.result(), call.operand(0), call.operand(1), call.operand(2)},
              call.option(0).real, Centres);
}

void norm_modulate(Job& job) {
  const sdk::Call& call = job.call;
  launch_rows(job, shaders::normalize,
              {call.result(), call.operand(0), call.operand(3), call.operand(4), call.operand(1),
               call.operand(2)},
              call.option(0).real, call.option(1).integer != 0);
}

void softmax(Job& job) {
  const auto axis = static_cast<int>(job.call.option(0).integer);
  launch_rows(job, shaders::softmax,
              {job.call.result().with_last(axis), job.call.operand(0).with_last(axis)}, 0, false);
}

template <void (*Work)(Job&)>
void add(sdk::Kernels& kernels, const char* op, std::size_t operands, const char* options) {
  kernels.add({.op = op,
               .operands = std::vector(operands, floats),
               .result = floats,
               .options = options,
               .flags = TY_IN_PLACE,
               .prepare = Job::prepare<Work>,
               .run = Job::run<Work>});
}

}  // namespace

void add_norms(sdk::Kernels& kernels) {
  add<norm<false>>(kernels, "rms_norm", 2, "eps");
  add<norm<true>>(kernels, "layer_norm", 3, "eps");
  add<norm_modulate>(kernels, "norm_modulate", 5, "eps norm");
  add<softmax>(kernels, "softmax", 1, "axis");
}

}  // namespace tensoryard::vulkan
