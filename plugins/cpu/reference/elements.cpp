#include "reference/reference.hpp"

namespace tensoryard::cpu::reference {

double Values::operator[](int64_t element) {
  if (!is_quantized(view_.dtype())) {
    return read(view_, element);
  }
  if (element < first_ || element >= end_) {
    formats::visit_format(view_.dtype(), [&]<class Block>() {
      constexpr formats::Format format = Block::format;
      const Block& block = view_.base<Block>()[element / format.length];
      std::ranges::copy(
          formats::decode(block, static_cast<int>(element % format.length / format.group)),
          group_.begin());
      first_ = element - (element % format.group);
      end_ = first_ + format.group;
    });
  }
  return group_[element - first_];
}

double rounded(double value, Dtype dtype) {
  sdk::visit_dense(dtype, [&]<class T>() { value = sdk::convert<double>(sdk::convert<T>(value)); });
  return value;
}

double read(View view, int64_t element) { return view.read<double>(element); }
int64_t read_integer(View view, int64_t element) { return view.read<int64_t>(element); }
void write(View view, int64_t element, double value) { view.write(element, value); }
void write(View view, int64_t element, int64_t value) { view.write(element, value); }

void copy_element(View from, int64_t source, View to, int64_t target) {
  if (from.dtype() == to.dtype()) {
    std::memmove(to.at(target), from.at(source), info(to.dtype()).block_bytes);
  } else if (is_float(from.dtype())) {
    write(to, target, read(from, source));
  } else {
    write(to, target, read_integer(from, source));
  }
}

}  // namespace tensoryard::cpu::reference
