#include "tuned/strips.hpp"

namespace tensoryard::cpu {
namespace {

template <class From, class To>
void convert_elements(const Run& from, const Run& to, int64_t count) {
  const auto* const source = reinterpret_cast<const From*>(from.data);
  auto* const target = reinterpret_cast<To*>(to.data);
  const int64_t source_step = from.step;
  const int64_t target_step = to.step;
  const auto converted = [](From value) {
    if constexpr (std::is_same_v<From, To>) {
      return value;
    } else {
      return sdk::convert<To>(value);
    }
  };
  if (source_step == 0 && target_step == 1) {
    std::fill_n(target, count, converted(*source));
  } else if (source_step == 1 && target_step == 1) {
    std::transform(source, source + count, target, converted);
  } else {
    for (int64_t index = 0; index < count; ++index) {
      target[index * target_step] = converted(source[index * source_step]);
    }
  }
}

constexpr std::size_t dense_dtypes = TY_F64 + 1;

constexpr auto converters = [] {
  std::array<std::array<Convert, dense_dtypes>, dense_dtypes> table{};
  sdk::Elements::each([&]<class From>() {
    sdk::Elements::each([&]<class To>() {
      table[static_cast<TyDtype>(sdk::dtype_of<From>)][static_cast<TyDtype>(sdk::dtype_of<To>)] =
          convert_elements<From, To>;
    });
  });
  return table;
}();

}  // namespace

void convert_any(const Run& from, const Run& to, int64_t count) {
  if (count > 0) {
    converters[static_cast<TyDtype>(from.dtype)][static_cast<TyDtype>(to.dtype)](from, to, count);
  }
}

}  // namespace tensoryard::cpu
