// Codes, scales and zero points into the blocks that hold just those.
#include <tensoryard/formats/from_codes.hpp>
#include <utility>

#include "first_failure.hpp"
#include "reference/reference.hpp"

namespace tensoryard::cpu::reference {
namespace {

/// `at` has the first element of the row in the codes, scales, zero points and result.
template <class Block>
bool import_row(const Call& call, const std::array<int64_t, 4>& at) {
  constexpr formats::Format format = Block::format;
  const View codes = call.operand(0);
  const int64_t length = codes.extent(-1);
  const auto element_for = [&](int index, int64_t column) {
    const View each_group = call.operand(index);
    return at[index] + (column / (length / each_group.extent(-1)) * each_group.stride(-1));
  };
  Block block{};
  for (int64_t column = 0; column < length; column += format.group) {
    std::array<int64_t, format.group> given{};
    sdk::visit_dense(codes.dtype(), [&]<class T>() {
      if constexpr (std::is_integral_v<T>) {
        for (int index = 0; index < format.group; ++index) {
          given[index] = sdk::convert<int64_t>(
              sdk::load<T>(codes.at(at[0] + ((column + index) * codes.stride(-1)))));
        }
      }
    });
    const int64_t zero_point =
        call.operand(2) ? read_integer(call.operand(2), element_for(2, column)) : 0;
    if (!formats::import_group(block, static_cast<int>(column % format.length / format.group),
                               given,
                               static_cast<float>(read(call.operand(1), element_for(1, column))),
                               zero_point, static_cast<int>(call.option(0).integer))) {
      return false;
    }
    if ((column + format.group) % format.length == 0) {
      sdk::store(call.result().at(at[3] + column), std::exchange(block, Block{}));
    }
  }
  return true;
}

void from_codes(const Call& call) {
  const View codes = call.operand(0);
  const auto rows =
      sdk::walk(codes.without_last(), call.operand(1), call.operand(2), call.result());
  decltype(&import_row<formats::Q8Z>) import = nullptr;
  formats::WithZeroPoints::each([&]<class Block>() {
    import = call.result().dtype() == Block::format.dtype ? import_row<Block> : import;
  });
  const std::optional<int64_t> bad_row =
      first_failure(call, rows.count(), sdk::ceil_div(int64_t{1} << 14, codes.extent(-1)),
                    [&](int64_t row) { return import(call, rows[row]); });
  if (bad_row) {
    throw formats::unfit_codes(*bad_row, call.option(0).integer);
  }
}

}  // namespace

void add_from_codes(sdk::Kernels& kernels) {
  using namespace sdk;
  kernels.add({.op = "from_codes",
               .operands = {any_integer, any_float, any_integer},
               .result = Rule{q2_z, q4_z, q8_z, q8_z16}.with(TY_UNIT_STRIDE),
               .options = "bits",
               .run = from_codes});
}

}  // namespace tensoryard::cpu::reference
