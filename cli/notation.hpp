// The pieces of the command line's notation for operands. Each gives nothing for text of another
// form.
#pragma once

#include <tensoryard/tensoryard.hpp>

namespace tensoryard::cli {

using Words = std::vector<std::string>;

/// The parts between separators, without spaces round them. None for blank text.
Words split(std::string_view text, char separator);

/// "3", "-0.5", "inf", "true".
std::optional<Scalar> parse_scalar(std::string_view text);

/// "[2,3]".
std::optional<Shape> parse_shape(std::string_view text);

/// "q4_k", or "Q4_K" as llama.cpp writes it. It suggests the nearest name if there is no such one.
Dtype parse_dtype(std::string_view text);

/// The last of the suffixes ".T", ".packed", ".broadcast[...]" and "[...]", if the text ends in
/// one.
std::optional<std::string_view> last_suffix(std::string_view text);

/// ".T" swaps the last two axes, ".packed" packs, ".broadcast[2,3]" repeats to that shape, and
/// "[...]" indexes as NumPy does.
Tensor apply_suffix(const Tensor& tensor, std::string_view suffix);

/// `text` as one word for a POSIX shell.
std::string shell_word(std::string_view text);

}  // namespace tensoryard::cli
