// Reading any run of any storage: dense or quantized, plain or packed. The ops that only move
// values are all this one job.
#pragma once

#include "tuned/product/product.hpp"
#include "tuned/sheets.hpp"

namespace tensoryard::cpu {

/// Writes `count` values, which are whole blocks, to a strip of a vector float.
using Decode = void (*)(const std::byte* blocks, int64_t count, const Strip& out);

/// What one instruction set supplies.
struct ReadingTools {
  Convert convert;
  ConvertSheet convert_sheet;
  Decode (*decoder)(Dtype);
  const Engine* (*packer)(Dtype);
};

/// Casts or decodes a view into a dense one of its shape.
void copy_view(const Call& call, View from, View to, const ReadingTools& tools);

void embedding(const Call& call, const ReadingTools& tools);
void concat(const Call& call, const ReadingTools& tools);
void fill(const Call& call, const ReadingTools& tools);

}  // namespace tensoryard::cpu
