#pragma once

#include "support/support.hpp"

namespace tensoryard::test {

/// Saves a seeded Llama of two blocks, 64 wide, with two heads of 32 and 40 tokens.
std::filesystem::path tiny_llama(const Folder& folder);

}  // namespace tensoryard::test
