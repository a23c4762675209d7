#include "tuned/product/by_dots.hpp"
#include "tuned/product/by_panels.hpp"

namespace tensoryard::cpu {

std::optional<int64_t> prepare_product(const Call& call, ProductOp op, const ProductTools& tools,
                                       Picks picks) {
  const Problem problem(call, op, picks);
  if (problem.w.is_packed() ? !problem.first_panel(tools.engine.panel_width)
                            : is_quantized(problem.w.dtype()) && !problem.has_whole_blocks()) {
    return std::nullopt;
  }
  return ByDots::suits(problem, tools) ? ByDots(call, problem, tools).scratch_bytes()
                                       : ByPanels(call, problem, tools).scratch_bytes();
}

void run_product(const Call& call, ProductOp op, const ProductTools& tools, Picks picks) {
  const Problem problem(call, op, picks);
  if (ByDots::suits(problem, tools)) {
    ByDots(call, problem, tools).run();
  } else {
    ByPanels(call, problem, tools).run();
  }
}

}  // namespace tensoryard::cpu
