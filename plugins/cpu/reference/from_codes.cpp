// Codes, scales and zero points into the blocks that hold just those.
#include <span>
#include <utility>

#include "first_failure.hpp"
#include "reference/reference.hpp"

namespace tensoryard::cpu::reference {
namespace {

/// What to add to a group's codes and zero point to make them unsigned. The codes may be signed or
/// unsigned numbers of `bits` bits, whatever their dtype. Nothing if they are neither.
std::optional<int64_t> bias_for(std::span<const int64_t> codes, int64_t zero_point, int64_t bits) {
  const auto [least, most] = std::ranges::minmax(codes);
  for (const int64_t bias : {int64_t{0}, int64_t{1} << (bits - 1)}) {
    if (std::min(least, zero_point) >= -bias && most < (1 << bits) - bias &&
        zero_point < 256 - bias) {
      return bias;
    }
  }
  return std::nullopt;
}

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
    const std::optional<int64_t> bias = bias_for(given, zero_point, call.option(0).integer);
    if (!bias) {
      return false;
    }
    formats::GroupOf<Block> group{.offset = static_cast<std::uint32_t>(zero_point + *bias),
                                  .unit = formats::unit_bits<format.unit>(static_cast<float>(
                                      read(call.operand(1), element_for(1, column))))};
    for (int index = 0; index < format.group; ++index) {
      group.quads[index / 4] |= static_cast<std::uint32_t>(given[index] + *bias)
                                << (8 * (index % 4));
    }
    formats::assemble(block, static_cast<int>(column % format.length / format.group), group);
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
  formats::visit_format(call.result().dtype(), [&]<class Block>() {
    if constexpr (Block::format.offset == formats::Offset::zero_point) {
      import = import_row<Block>;
    }
  });
  const std::optional<int64_t> bad_row =
      first_failure(call, rows.count(), sdk::ceil_div(int64_t{1} << 14, codes.extent(-1)),
                    [&](int64_t row) { return import(call, rows[row]); });
  if (bad_row) {
    const int64_t half = int64_t{1} << (call.option(0).integer - 1);
    const auto range = [](int64_t least, int64_t most) {
      return "[" + std::to_string(least) + ", " + std::to_string(most) + "]";
    };
    throw sdk::Failure(TY_BAD_DATA, "row " + std::to_string(*bad_row) + " does not fit in " +
                                        std::to_string(call.option(0).integer) +
                                        " bits; a group's codes and zero point must be in " +
                                        range(-half, half - 1) + " and " +
                                        range(-half, 255 - half) + ", or in " +
                                        range(0, (2 * half) - 1) + " and " + range(0, 255));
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
