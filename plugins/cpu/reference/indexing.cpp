// The ops that read or write at indices.
#include <tensoryard/sdk/elementwise.hpp>
#include <tensoryard/sdk/indexing.hpp>

#include "ids.hpp"
#include "reference/reference.hpp"

namespace tensoryard::cpu::reference {
namespace {

/// Calls visit(offset in `indexed`, offset in `other`) for each index, in row-major order.
void for_each_index(const Call& call, View indexed, View other, auto visit) {
  const View index = call.operand(1);
  const auto work = sdk::Indexing::of(call, indexed);
  check_ids(sdk::distinct(index), work.extent);
  const auto walk = sdk::walk(index, work.indexed, other);
  for (int64_t element = 0; element < walk.count(); ++element) {
    const auto at = walk[element];
    visit(at[1] + (read_integer(index, at[0]) * work.stride), at[2]);
  }
}

void gather(const Call& call) {
  for_each_index(call, call.operand(0), call.result(), [&](int64_t from, int64_t to) {
    copy_element(call.operand(0), from, call.result(), to);
  });
}

void scatter(const Call& call) {
  for_each_index(call, call.result(), call.operand(2), [&](int64_t to, int64_t from) {
    copy_element(call.operand(2), from, call.result(), to);
  });
}

void index_add(const Call& call) {
  const View out = call.result();
  const View src = call.operand(2);
  sdk::visit_dense(out.dtype(), [&]<class T>() {
    for_each_index(call, out, src, [&](int64_t to, int64_t from) {
      if constexpr (std::integral<T>) {
        out.base<T>()[to] = sdk::elementwise::Add::apply(out.base<T>()[to], src.base<T>()[from]);
      } else {
        write(out, to, read(out, to) + read(src, from));
      }
    });
  });
}

}  // namespace

void add_indexing(sdk::Kernels& kernels) {
  using namespace sdk;
  for (const char* op : {"gather", "index_select"}) {
    kernels.add({.op = op,
                 .operands = {any_dense, any_integer},
                 .result = any_dense,
                 .options = "axis",
                 .run = gather});
  }
  for (const auto& [op, run] : {std::pair("scatter", &scatter), std::pair("index_copy", &scatter),
                                std::pair("index_add", &index_add)}) {
    kernels.add({.op = op,
                 .operands = {any_dense, any_integer, any_dense},
                 .result = any_dense,
                 .options = "axis",
                 .flags = TY_ONE_DTYPE,
                 .run = run});
  }
}

}  // namespace tensoryard::cpu::reference
