// The elementwise ops. One kernel serves all of them for integers: it works in 64 bits, and keeps
// the low ones.
#include "device/map.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

using namespace sdk::elementwise;

__global__ __launch_bounds__(sweep_threads) void map_integers(
    const __grid_constant__ Map<std::int64_t, 3> job) {
  job.sweep.each([&](const auto& lines, Piece piece) {
    std::array<Chunk<std::int64_t>, 3> operands;
    TY_UNROLLED for (int index = 0; index < 3; ++index) {
      operands[index] = lines[index + 1] ? load<std::int64_t, Integers>(lines[index + 1], piece)
                                         : repeated(job.scalars[index]);
    }
    Chunk<std::int64_t> values{};
    All::each([&]<class Op>() {
      if constexpr (Op::kind != Kind::real) {
        if (job.formula == All::index_of<Op>()) {
          values = apply_each<Op>(operands.data());
        }
      }
    });
    Integers::Raw raw{};
    Integers::with(lines[0].dtype, [&]<class T>() {
      TY_UNROLLED for (int at = 0; at < chunk_length; ++at) {
        const std::int64_t value = std::is_same_v<T, Bool> ? values[at] != 0 : values[at];
        stored::set<T>(raw, at, static_cast<stored::Bits<T>>(value));
      }
    });
    put<Integers>(lines[0], piece, raw);
  });
}

template <class Op>
void run_integers(const sdk::Call& call) {
  launch_map(call, map_integers, All::index_of<Op>());
}

/// A comparison's rules cannot say this: its result is bool, and its operands may be scalars.
template <class Set>
std::optional<std::int64_t> works_in(const sdk::Call& call) {
  return Set::has(call.working()) ? std::optional<std::int64_t>(0) : std::nullopt;
}

struct Formula {
  const char* name;
  int arity;
  Kind kind;
};

template <class Set>
void add_row(sdk::Kernels& kernels, const Formula& formula, sdk::Run run) {
  std::vector<sdk::Rule> operands(formula.arity, Set::rule() | sdk::scalar);
  if (formula.name == std::string_view(Where::name)) {
    operands[0] = Condition::rule();
  }
  kernels.add({.op = formula.name,
               .operands = operands,
               .result = formula.kind == Kind::comparison ? Condition::rule() : Set::rule(),
               .flags = TY_IN_PLACE | (std::is_same_v<Set, Integers> ? unsigned{TY_ONE_DTYPE} : 0U),
               .prepare = works_in<Set>,
               .run = run});
}

}  // namespace

void add_elementwise(sdk::Kernels& kernels) {
  All::each([&]<class Op>() {
    add_row<Floats>(kernels, {Op::name, Op::arity, Op::kind}, run_floats<Op>);
    if constexpr (Op::kind != Kind::real) {
      add_row<Integers>(kernels, {Op::name, Op::arity, Op::kind}, run_integers<Op>);
    }
  });
}

}  // namespace tensoryard::cuda
