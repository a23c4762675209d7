// ada_values, modulate, gated_residual and the gated activations: one pass over memory, with the
// formulas' own roundings.
#include <tensoryard/sdk/operands.hpp>

#include "tuned/simd/math.hpp"
#include "tuned/simd/modulate.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

struct Modulate {
  template <class Codec>
  static void loop(const Inputs& strips, const Strip& target, int64_t length) {
    const auto [x, scale, shift] = copy_of(strips);
    const Strip out = copy_of(target);
    const Roundings roundings(x.dtype, scale.dtype, shift.dtype, out.dtype);
    for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
      Codec::write(
          modulated<Codec>(Codec::read(x, index, count), scale, shift, roundings, index, count),
          out, index, count);
    });
  }
};

struct GatedResidual {
  template <class Codec>
  static void loop(const Inputs& strips, const Strip& target, int64_t length) {
    const auto [x, update, gate] = copy_of(strips);
    const Strip out = copy_of(target);
    const Roundings roundings(update.dtype, gate.dtype, x.dtype, out.dtype);
    for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
      Codec::write(roundings.multiply_add<Codec>(Codec::read(update, index, count),
                                                 Codec::read(gate, index, count),
                                                 Codec::read(x, index, count)),
                   out, index, count);
    });
  }
};

/// x times its weight, and then times `up`.
template <Floats (*Weight)(Floats)>
struct Gate {
  template <class Codec>
  static void loop(const Inputs& strips, const Strip& target, int64_t length) {
    const Inputs in = copy_of(strips);
    const Strip out = copy_of(target);
    const Dtype product = promote(in[0].dtype, in[1].dtype);
    for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
      const Pair x = Codec::read(in[0], index, count);
      const Pair activated = Codec::round(x * Pair{Weight(x.a), Weight(x.b)}, in[0].dtype);
      Codec::write(Codec::round(activated * Codec::read(in[1], index, count), product), out, index,
                   count);
    });
  }
};

struct Sum {
  template <class Codec>
  static void loop(const Inputs& strips, const Strip& target, int64_t length) {
    const Inputs in = copy_of(strips);
    const Strip out = copy_of(target);
    for_pairs(length, [&](int64_t index, auto count) TY_LAMBDA {
      Codec::write(Codec::read(in[0], index, count) + Codec::read(in[1], index, count), out, index,
                   count);
    });
  }
};

template <class Formula>
void map_formula(const Call& call, Mapping mapping) {
  mapping.written_as = mapping.result.dtype();
  mapping.convert = convert;
  mapping.convert_sheet = convert_sheet;
  mapping.loop = with_codec(shared_dtype(mapping),
                            []<class Codec>() -> Loop { return Formula::template loop<Codec>; });
  map(call, mapping);
}

template <class Formula>
void pointwise(const Call& call) {
  Mapping mapping{.result = call.result()};
  for (int index = 0; index < call.operand_count(); ++index) {
    mapping.operands[index] = call.operand(index);
    mapping.read_as[index] = as_vector_float(call.operand(index).dtype());
  }
  map_formula<Formula>(call, mapping);
}

/// Every token reads the table, so if it needs converting, that is done once.
std::optional<int64_t> converted_table_bytes(const Call& call) {
  const View table = call.operand(0);
  const bool is_ready = table.dtype() == call.result().dtype() && table.stride(1) == 1;
  return is_ready || call.result().count() == table.count()
             ? 0
             : byte_size(call.result().dtype(), table.count());
}

/// The sum of two views of the result's shape, [P, ..., D].
void ada_values(const Call& call) {
  const View out = call.result();
  const View given = call.operand(0);
  const int64_t width = given.extent(1);
  auto [table, parts] = sdk::AdaTerms::of(call);
  const TyStorage scratch{.buffer = call.scratch(), .dtype = out.storage().dtype};
  if (converted_table_bytes(call) != 0) {
    for (int64_t row = 0; row < given.extent(0); ++row) {
      convert({given.at(given.offset() + (row * given.stride(0))), given.dtype(), given.stride(1)},
              Run{call.scratch(), out.dtype()}.after(row * width), width);
    }
    table.storage = &scratch;
    table.offset = 0;
    table.strides[0] = width;
    table.strides[out.rank() - 1] = 1;
  }

  // Token by token, so that the timestep is read as one stream.
  const auto by_token = [&](View view) { return View(view.with_last(0)).with_last(-2); };
  const std::array views{by_token(table), by_token(parts), by_token(out)};
  map_formula<Sum>(call, {.operands = {views[0], views[1]},
                          .result = views[2],
                          .read_as = {out.dtype(), out.dtype()}});
}

}  // namespace

void add_modulation(sdk::Kernels& kernels) {
  const std::vector three(3, stageable_floats());
  kernels.add({.op = "ada_values",
               .operands = {sdk::any_float, sdk::any_float},
               .result = vector_floats(),
               .prepare = converted_table_bytes,
               .run = ada_values});
  kernels.add({.op = "modulate",
               .operands = three,
               .result = vector_floats(),
               .flags = TY_IN_PLACE,
               .run = pointwise<Modulate>});
  for (const auto& [op, run] : {std::pair("swiglu", &pointwise<Gate<math::sigmoid>>),
                                std::pair("geglu", &pointwise<Gate<math::normal_cdf>>)}) {
    kernels.add({.op = op,
                 .operands = {stageable_floats(), stageable_floats()},
                 .result = vector_floats(),
                 .flags = TY_IN_PLACE,
                 .run = run});
  }
  kernels.add({.op = "gated_residual",
               .operands = three,
               .result = vector_floats(),
               .flags = TY_IN_PLACE,
               .run = pointwise<GatedResidual>});
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
