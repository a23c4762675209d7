// Weights that were quantized elsewhere, as codes and scales.
#include <numeric>

#include "dispatch/call.hpp"

namespace tensoryard {
namespace internal {
namespace {

using enum OperandInfo::Kind;

/// Gives scales or zero points the codes' leading axes, and returns how many codes share each.
std::int64_t spread_over_rows(Call& call, int index) {
  const Tensor& codes = call[0];
  Shape given = call[index].shape();
  const bool is_single = call[index].count() == 1 && given.rank() <= codes.rank();
  if (!is_single && given.rank() == codes.rank() - 1) {
    given.push_back(1);
    call.replace(index, call[index].reshape(given));
  }
  const std::int64_t groups = is_single || given.rank() == 0 ? 1 : given[given.rank() - 1];
  const std::int64_t length = codes.extent(-1);
  call.require((is_single || given.rank() == codes.rank()) &&
                   (groups == 0 ? length == 0 : length % groups == 0),
               "{} is {}; for codes of {} it must be one value, one for each row, or one for each "
               "of a row's equal groups",
               call.operand_info(index).name, call[index], codes.shape());
  Shape wanted = codes.shape();
  wanted[wanted.rank() - 1] = groups;
  call.broadcast(index, wanted);
  return groups == 0 ? 0 : length / groups;
}

void infer_from_codes(Call& call) {
  const Tensor& codes = call[0];
  const std::int64_t bits = call.options[0].integer;
  call.require(bits == 2 || bits == 4 || bits == 8, ErrorCode::argument,
               "bits is {}; it must be 2, 4 or 8", bits);
  call.require(codes.rank() > 0 && codes.extent(-1) % 32 == 0,
               "codes is {}; its row length must be a multiple of 32", codes);
  const std::int64_t group =
      std::gcd(spread_over_rows(call, 1), call.has(2) ? spread_over_rows(call, 2) : 0);
  call.require(group % 16 == 0,
               "codes is {}, in groups of {}; their length must be a multiple of 16", codes, group);
  call.returns_only(group % 32 != 0 ? q8_z16 : (bits == 8 ? q8_z : (bits == 4 ? q4_z : q2_z)));
  call.shape = codes.shape();
}

const Op& from_codes_op() {
  static const Op op{
      .info = {.name = "from_codes",
               .summary = "(codes - zero_points) * scales, held without loss in a block format",
               .operands = {{"codes", ids},
                            {"scales", floats},
                            {.name = "zero_points", .kind = ids, .is_optional = true}},
               .options = {{"bits", OptionInfo::Kind::integer, 8}},
               .cases = {"[3,64] [3]", "[2,3,96] [1,3,6] zero_points=[2,3,2]"}},
      .infer = infer_from_codes};
  return op;
}

}  // namespace

Ops import_ops() { return {&from_codes_op()}; }

}  // namespace internal

using namespace internal;

Tensor from_codes(const Tensor& codes, const Tensor& scales, const FromCodesOptions& options) {
  return Call(from_codes_op(), std::array<Operand, 3>{codes, scales, options.zero_points},
              options.out, std::nullopt)
      .dispatch(options.bits);
}

}  // namespace tensoryard
