// Typed metadata in a format that has only strings.
#pragma once

#include <tensoryard/file.hpp>

namespace tensoryard::internal {

/// Adds a key that records the type of each value that is no string, if there are any.
void record_types(Metadata& metadata);

/// Parses the values whose types were recorded, and drops the record.
void restore_types(Metadata& metadata);

}  // namespace tensoryard::internal
