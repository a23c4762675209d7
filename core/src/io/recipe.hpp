// What a conversion makes of each tensor, and of the metadata.
#pragma once

#include <tensoryard/file.hpp>

namespace tensoryard::internal {

struct Recipe {
  std::vector<Conversion> tensors;  ///< in the source's order
  Metadata metadata;
};

/// From the source's header alone.
Recipe recipe_for(const File& source, FileFormat format, const ConvertOptions& options);

}  // namespace tensoryard::internal
