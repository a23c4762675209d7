// This program's operator new, which counts and can fail.
#pragma once

#include <cstdint>

namespace tensoryard::test::heap {

/// Lets this thread allocate `left` more times. The next one fails and, if `lasts`, all after it.
void fail_after(std::int64_t left, bool lasts);
/// Ends that, and tells whether one did fail.
bool recover();

/// Allocated and not yet freed, by all threads.
std::int64_t blocks();

}  // namespace tensoryard::test::heap
