#include "random.hpp"

#include <random>

namespace tensoryard::cli {
namespace {

template <class Distribution>
Tensor draw(const Shape& shape, Distribution distribution, const Device& host, unsigned seed) {
  using T = Distribution::result_type;
  std::mt19937 generator(seed);
  Tensor tensor = empty(shape, sdk::dtype_of<T>, host);
  std::generate_n(static_cast<T*>(tensor.mutable_data()), tensor.count(),
                  [&] { return distribution(generator); });
  return tensor;
}

Tensor draw_integers(const Shape& shape, Dtype dtype, std::int64_t low, std::int64_t high,
                     const Device& host, unsigned seed) {
  return cast(draw(shape, std::uniform_int_distribution(low, high), host, seed), {.dtype = dtype});
}

}  // namespace

Tensor random_tensor(const Shape& shape, Dtype dtype, const Device& host, unsigned seed) {
  if (dtype == boolean || is_integer(dtype)) {
    const bool is_signed = dtype != boolean && dtype != u8 && dtype != u32;
    return draw_integers(shape, dtype, is_signed ? -9 : 0, dtype == boolean ? 1 : 9, host, seed);
  }
  Tensor normal = draw(shape, std::normal_distribution<float>(), host, seed);
  if (dtype == f32) {
    return normal;
  }
  return is_quantized(dtype) ? quantize(normal, {.dtype = dtype}) : cast(normal, {.dtype = dtype});
}

Tensor random_ids(const Shape& shape, Dtype dtype, std::int64_t rows, const Device& host,
                  unsigned seed) {
  return draw_integers(shape, dtype, 0, std::max<std::int64_t>(rows, 1) - 1, host, seed);
}

}  // namespace tensoryard::cli
