// Making, moving and converting values.
#include <tensoryard/formats/quantize.hpp>
#include <tensoryard/sdk/operands.hpp>

#include "reference/reference.hpp"

namespace tensoryard::cpu::reference {
namespace {

void fill(const Call& call) {
  const TyValue& value = call.option(0);
  for_each(call, sdk::walk(call.result()), [&](auto at) {
    if (value.kind == TY_INTEGER) {
      write(call.result(), at[0], value.integer);
    } else {
      write(call.result(), at[0], value.real);
    }
  });
}

void arange(const Call& call) {
  const View out = call.result();
  const TyValue& start = call.option(1);
  const TyValue& step = call.option(2);
  call.parallel_ranges(out.count(), 16384, [&](int64_t first, int64_t end, int /*worker*/) {
    for (int64_t index = first; index < end; ++index) {
      const int64_t element = out.offset() + (index * out.stride(0));
      if (start.kind == TY_INTEGER && step.kind == TY_INTEGER) {
        // The product may wrap; the sum is in range.
        write(out, element,
              static_cast<int64_t>(start.integer +
                                   (static_cast<std::uint64_t>(index) * step.integer)));
      } else {
        write(out, element, start.real + (static_cast<double>(index) * step.real));
      }
    }
  });
}

void copy_view(const Call& call, View from, View to) {
  for_each(call, sdk::walk(from, to), [&](auto at) { copy_element(from, at[0], to, at[1]); });
}

void cast(const Call& call) { copy_view(call, call.operand(0), call.result()); }

void concat(const Call& call) {
  sdk::each_part(call, [&](View part, View place) { copy_view(call, part, place); });
}

void dequantize(const Call& call) {
  const auto walk = sdk::walk(call.operand(0), call.result());
  call.parallel_ranges(walk.count(), 4096, [&](int64_t first, int64_t end, int /*worker*/) {
    Values values(call.operand(0));
    for (int64_t index = first; index < end; ++index) {
      write(call.result(), walk[index][1], values[walk[index][0]]);
    }
  });
}

void quantize(const Call& call) {
  constexpr int64_t piece = 512;  // whole blocks in every format
  const View x = call.operand(0);
  const View importance = call.operand(1);
  const auto rows = sdk::walk(x.without_last(), importance, call.result());
  for (int64_t row = 0; row < rows.count(); ++row) {
    const auto at = rows[row];
    for (int64_t first = 0; first < x.extent(-1); first += piece) {
      const int64_t count = std::min(piece, x.extent(-1) - first);
      std::array<float, piece> values{};
      std::array<float, piece> weights{};
      for (int64_t column = first; column < first + count; ++column) {
        values[column - first] = static_cast<float>(read(x, at[0] + (column * x.stride(-1))));
        weights[column - first] =
            importance
                ? static_cast<float>(read(importance, at[1] + (column * importance.stride(-1))))
                : 1;
      }
      if (!formats::quantize(call.result().dtype(), values.data(),
                             importance ? weights.data() : nullptr, count,
                             call.result().at(at[2] + first))) {
        throw sdk::unquantizable(row);
      }
    }
  }
}

}  // namespace

void add_movement(sdk::Kernels& kernels) {
  using namespace sdk;
  kernels.add({.op = "fill", .result = any_dense, .options = "value", .run = fill});
  kernels.add({.op = "arange", .result = any_dense, .options = "stop start step", .run = arange});
  kernels.add({.op = "copy",
               .operands = {any_dense},
               .result = any_dense,
               .flags = TY_IN_PLACE,
               .run = cast});
  kernels.add({.op = "cast", .operands = {any_dense}, .result = any_dense, .run = cast});
  kernels.add({.op = "concat",
               .operands = {any_dense},
               .result = any_dense,
               .options = "axis",
               .run = concat});
  kernels.add(
      {.op = "dequantize", .operands = {any_quantized}, .result = any_float, .run = dequantize});
  kernels.add({.op = "quantize",
               .operands = {any_float, any_float},
               .result = quantizable.with(TY_UNIT_STRIDE),
               .run = quantize});
}

}  // namespace tensoryard::cpu::reference
