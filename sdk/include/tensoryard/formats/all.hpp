// The list of block formats. Dtype names, file readers and kernels all follow from it.
#pragma once

#include <tensoryard/formats/iq4_xs.hpp>
#include <tensoryard/formats/q2_k.hpp>
#include <tensoryard/formats/q4_0.hpp>
#include <tensoryard/formats/q4_k.hpp>
#include <tensoryard/formats/q6_k.hpp>
#include <tensoryard/formats/q8_0.hpp>

namespace tensoryard::formats {

using All = sdk::Types<Q40, Q80, Q2K, Q4K, Q6K, IQ4XS>;

/// Calls visit.operator()<Block>() with the block type of a quantized dtype.
template <class Visit>
void visit_format(Dtype dtype, Visit visit) {
  All::each([&]<class Block>() {
    if (dtype == Block::format.dtype) {
      visit.template operator()<Block>();
    }
  });
}

}  // namespace tensoryard::formats
