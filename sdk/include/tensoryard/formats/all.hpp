// The list of block formats. Dtype names, file readers and kernels all follow from it.
#pragma once

#include <tensoryard/formats/iq1_m.hpp>
#include <tensoryard/formats/iq1_s.hpp>
#include <tensoryard/formats/iq2_s.hpp>
#include <tensoryard/formats/iq2_xs.hpp>
#include <tensoryard/formats/iq2_xxs.hpp>
#include <tensoryard/formats/iq3_s.hpp>
#include <tensoryard/formats/iq3_xxs.hpp>
#include <tensoryard/formats/iq4_nl.hpp>
#include <tensoryard/formats/iq4_xs.hpp>
#include <tensoryard/formats/mxfp4.hpp>
#include <tensoryard/formats/nvfp4.hpp>
#include <tensoryard/formats/q1_0.hpp>
#include <tensoryard/formats/q2_0.hpp>
#include <tensoryard/formats/q2_k.hpp>
#include <tensoryard/formats/q3_k.hpp>
#include <tensoryard/formats/q4_0.hpp>
#include <tensoryard/formats/q4_1.hpp>
#include <tensoryard/formats/q4_k.hpp>
#include <tensoryard/formats/q5_0.hpp>
#include <tensoryard/formats/q5_1.hpp>
#include <tensoryard/formats/q5_k.hpp>
#include <tensoryard/formats/q6_k.hpp>
#include <tensoryard/formats/q8_0.hpp>
#include <tensoryard/formats/q8_1.hpp>
#include <tensoryard/formats/q8_k.hpp>
#include <tensoryard/formats/tq1_0.hpp>
#include <tensoryard/formats/tq2_0.hpp>
#include <tensoryard/formats/zero_point.hpp>

namespace tensoryard::formats {

using All = sdk::Types<Q40, Q41, Q50, Q51, Q80, Q81, Q8K, Q2K, Q3K, Q4K, Q5K, Q6K, IQ1S, IQ1M,
                       IQ2XXS, IQ2XS, IQ2S, IQ3XXS, IQ3S, IQ4NL, IQ4XS, TQ10, TQ20, MXFP4, NVFP4,
                       Q10, Q20, Q2Z, Q4Z, Q8Z, Q8Z16>;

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
