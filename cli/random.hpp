#pragma once

#include <tensoryard/tensoryard.hpp>

namespace tensoryard::cli {

/// Seeded data on a host: standard normal for floats and block formats, whole numbers from -9 or 0
/// to 9 for integers, and coin flips for bool. Formats with no quantizer get random codes.
Tensor random_tensor(const Shape& shape, Dtype dtype, const Device& host, unsigned seed);

/// Seeded integers in [0, rows), as far as the dtype reaches.
Tensor random_ids(const Shape& shape, Dtype dtype, std::int64_t rows, const Device& host,
                  unsigned seed);

}  // namespace tensoryard::cli
