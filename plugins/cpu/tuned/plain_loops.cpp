#include <tensoryard/sdk/elementwise.hpp>

#include "tuned/map.hpp"

namespace tensoryard::cpu {
namespace {

template <class Op, class T>
void loop(const Inputs& in, const Strip& out, int64_t count) {
  const auto* const a = reinterpret_cast<const T*>(in[0].data);
  const auto* const b = reinterpret_cast<const T*>(in[Op::arity > 1 ? 1 : 0].data);
  const auto* const c = reinterpret_cast<const T*>(in[Op::arity - 1].data);
  auto* const target = reinterpret_cast<T*>(out.data);
  for (int64_t index = 0; index < count; ++index) {
    target[index] = sdk::elementwise::apply<Op>(a[index], b[index], c[index]);
  }
}

using Loops = std::array<Loop, TY_F64 + 1>;

template <class... Ops>
constexpr auto tabulate(sdk::Types<Ops...> /*ops*/) {
  const auto loops_of = []<class Op>() {
    Loops loops{};
    sdk::Elements::each([&]<class T>() {
      if constexpr (std::is_same_v<T, double> ||
                    (std::integral<T> && Op::kind != sdk::elementwise::Kind::real)) {
        loops[static_cast<TyDtype>(sdk::dtype_of<T>)] = loop<Op, T>;
      }
    });
    return loops;
  };
  return std::array{loops_of.template operator()<Ops>()...};
}

constexpr auto table = tabulate(sdk::elementwise::All{});

}  // namespace

Loop plain_loop(int op, Dtype working) { return table[op][static_cast<TyDtype>(working)]; }

}  // namespace tensoryard::cpu
