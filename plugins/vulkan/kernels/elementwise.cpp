// The elementwise ops.
#include <bit>
#include <tensoryard/sdk/elementwise_rows.hpp>

#include "kernels/rows.hpp"

namespace tensoryard::vulkan {
namespace {

using namespace sdk::elementwise;

void launch_map(const sdk::Call& call, std::uint32_t formula) {
  const bool is_real = is_float(call.working());
  Views views{call.result()};
  std::array<std::int64_t, 3> scalars{};
  for (int index = 0; index < call.operand_count(); ++index) {
    const sdk::View operand = views[index + 1] = call.operand(index);
    if (operand.is_scalar()) {
      scalars[index] = is_real ? std::bit_cast<std::int32_t>(operand.read<float>(0))
                               : operand.read<std::int64_t>(0);
    }
  }
  Job job(call, true);
  sweep(job, is_real ? shaders::map_floats : shaders::map_integers, Layout::merged(views),
        {formula, static_cast<std::uint32_t>(call.working())}, scalars);
}

template <class Op>
void run(const sdk::Call& call) {
  launch_map(call, All::index_of<Op>());
}

}  // namespace

void add_elementwise(sdk::Kernels& kernels) {
  All::each([&]<class Op>() { add_rows(kernels, formula_of<Op>, run<Op>, run<Op>); });
}

}  // namespace tensoryard::vulkan
