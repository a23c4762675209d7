// Filling in an op's cases: a dtype and a view for each tensor. A case is a command line's words,
// so one that fails can be run again as it is.
#pragma once

#include <random>

#include "notation.hpp"

namespace tensoryard::check {

using cli::Words;

/// A case with contiguous operands in `dtype`, as far as the op allows. A block format goes to the
/// tensor at `position`, and f32 to the others. Nothing if no operand can have the dtype.
std::optional<Words> plain_case(const OpInfo& op, std::string_view outline, Dtype dtype,
                                std::size_t position = 0);

/// A case with random views, some packed. Its dtypes are random too, unless one is given.
Words random_case(const OpInfo& op, std::string_view outline, std::optional<Dtype> dtype,
                  std::mt19937& generator);

/// The outline with other sizes, mostly powers of two. Extents that were equal stay so. Nothing if
/// the distinct ones multiply to more than `most_work`, or a tensor has millions of elements.
std::optional<std::string> resized(const OpInfo& op, std::string_view outline, double most_work,
                                   std::mt19937& generator);

/// How many cases it takes to bring a row each of these outlines and each of its own dtypes.
std::size_t turns_for(const Words& outlines, const KernelInfo& row);

/// One of those, which only this row may run: in dtypes and packings that it takes, and contiguous
/// or on random views. Later turns mix outlines and dtypes at random.
Words row_case(const OpInfo& op, const Words& outlines, const KernelInfo& row, std::size_t turn,
               bool has_views, std::mt19937& generator);

/// A word that has a call write into a random view of its result's kind.
std::string random_out(Dtype dtype, const Shape& shape, std::mt19937& generator);

}  // namespace tensoryard::check
